//! What a browser sends in a query or a form.

use rondo_machine::LineComment;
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

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// A field's value as it was sent, which may be empty.
    pub fn as_typed(&self, key: &str) -> Option<&str> {
        self.pairs().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// The value of a field for which being empty means being left out.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.as_typed(key).filter(|value| !value.is_empty())
    }

    /// The values of a field that may come several times, without empty ones.
    pub fn all(&self, key: &str) -> Vec<&str> {
        self.pairs().filter(|(name, value)| *name == key && !value.is_empty()).map(|(_, value)| value).collect()
    }

    /// A field's value as a `T`, or an error about that field.
    pub fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(&self, key: &str) -> Result<Option<T>> {
        let refusal = |text: &str, why: String| {
            Error::field(key, if why.starts_with('`') { why } else { format!("`{text}` is not usable: {why}") })
        };
        let parse = |text: &str| text.trim().parse::<T>().map_err(|why| refusal(text, why.to_string()));
        self.get(key).map(parse).transpose()
    }

    /// The page to return to, if one of this site's is named.
    pub fn back(&self) -> Option<&str> {
        let is_plain = |path: &str| path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        self.get("back").filter(|path| path.starts_with('/') && !path.starts_with("//") && is_plain(path))
    }

    /// The comments that the person has written on lines of a change.
    pub fn line_comments(&self) -> Result<Vec<LineComment>> {
        let Some(json) = self.get("line_comments") else { return Ok(Vec::new()) };
        let read = || {
            let mut comments: Vec<rondo_spec::Object> = serde_json::from_str(json)?;
            // The script keeps with each the version that it was written on.
            comments.iter_mut().for_each(|comment| drop(comment.shift_remove("seen")));
            serde_json::from_value(comments.into())
        };
        read().map_err(|why| Error::field("line_comments", why))
    }
}

/// Fields as a query.
pub fn encode<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// `url` with one more field in its query.
pub fn with_field(url: &str, key: &str, value: &str) -> String {
    format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, encode([(key, value)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_back_never_leads_to_another_site() {
        let back = |path: &str| Fields::parse(encode([("back", path)]).as_bytes()).back().map(String::from);
        assert_eq!(back("/runs?job=a%20b").as_deref(), Some("/runs?job=a%20b"));
        for foreign in ["//example.com", "/\\example.com", "/\t/example.com", "https://example.com"] {
            assert_eq!(back(foreign), None);
        }
    }
}
