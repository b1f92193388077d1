//! The command line against a server. The client sends its arguments, and a copy of the binary there carries them
//! out as the token's user. So each command has one implementation, and prints the same from anywhere.

pub mod client;
mod connection;
mod relay;
mod server_side;
mod wire;
mod workspace;

pub use self::server_side::{Order, RemoteClient, was_sent};
