//! The second driver.
