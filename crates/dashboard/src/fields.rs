//! What a browser sends in a query or a form.

use rondo_runtime::{Error, Result};

/// The fields of a query or a form, in order.
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// Decodes them. A text area's line ends, which browsers send as CRLF, become LF.
    pub fn parse(encoded: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(encoded)
                .map(|(key, value)| (key.into_owned(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    /// A field's value. One that was left empty is absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.with_prefix(key).find(|(rest, _)| rest.is_empty()).map(|(_, value)| value)
    }

    /// The filled fields whose keys begin with `prefix`: the rest of each key, and its value.
    pub fn with_prefix<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let filled = self.0.iter().filter(|(_, value)| !value.is_empty());
        filled.filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    /// A field's value as a `T`, or an error that names the field.
    pub fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.get(key).map(|value| value.trim().parse()).transpose();
        parsed.map_err(|why| Error::invalid(format!("`{key}` is not usable: {why}")))
    }
}
