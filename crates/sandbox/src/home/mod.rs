//! The home folders of confined programs, and what they get of the user's own.

mod folder;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod hand_down;
mod login;
mod package_settings;
mod toolchains;
mod user;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use self::folder::{Item, PrivateFolder};
pub use self::hand_down::{Sharing, hand_down};
pub use self::login::Login;
pub use self::package_settings::{Credentials, add_package_settings, has_password_in_url, without_passwords_in_urls};
pub use self::toolchains::Toolchains;
pub use self::user::UserHome;

/// What Rondo keeps in a private folder, by the path inside it.
pub type Furnishings = BTreeMap<PathBuf, Item>;
