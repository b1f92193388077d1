//! Other people's and agents' work, shown as it is: text, values, programs' output, and changes.

mod ansi;
pub mod change;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod lines;
pub mod text;
