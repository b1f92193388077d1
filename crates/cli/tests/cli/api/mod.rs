//! The HTTP API, through `rondo serve`.

mod access;
