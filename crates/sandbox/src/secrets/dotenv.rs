//! Reads the settings of a dotenv file, and the like lines of JSON, YAML and INI files.
//!
//! It is a search for secrets, so unlike a loader it refuses no text, expands no variable, and reads comments too.

use super::looks::has_random_run;

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// A value as it is written, without its quotes. A line that assigns nothing is a value with no name.
#[derive(Debug, PartialEq)]
pub(super) struct Setting<'a> {
    pub name: Option<&'a str>,
    pub value: &'a str,
}

/// The settings in `text`, in order.
pub(super) fn settings_in(text: &str) -> Vec<Setting<'_>> {
    let (mut settings, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start_matches(|it: char| it.is_whitespace() || "\u{feff}{[,;".contains(it));
        if rest.is_empty() {
            return settings;
        }
        let (is_comment, line) = (rest.starts_with('#'), first_line(rest));
        let (name, written) = match assignment(line) {
            Some((name, written)) => (Some(name), written),
            None => (None, line.trim_start_matches('#')),
        };
        let written = written.trim_start();
        let onwards = &rest[line.len() - written.len()..];
        let (value, length) = quoted(if is_comment { written } else { onwards }).unwrap_or_else(|| unquoted(written));
        settings.push(Setting { name, value });
        rest = &onwards[length..];
    }
}

fn first_line(text: &str) -> &str {
    text.split(['\n', '\r']).next().unwrap_or_default()
}

/// The name and what follows it in `NAME=…`, `export NAME=…` or `"name": …`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    [&['=', ':'][..], &['=']].into_iter().find_map(|signs| {
        let (before, after) = line.split_once(signs)?;
        let name = before.trim_end().rsplit([' ', '\t', ':', '#']).next()?.trim_matches(QUOTES);
        let is_name = !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_.-".contains(it));
        // Neither the scheme of a URL nor a key that ends in base64's padding is a name.
        let is_url = line[before.len()..].starts_with("://");
        let is_padding = after.trim_end().bytes().all(|byte| byte == b'=');
        (is_name && !is_url && !is_padding && !has_random_run(name)).then_some((name, after))
    })
}

/// What stands between the quotes with which `text` begins, and its length with them.
fn quoted(text: &str) -> Option<(&str, usize)> {
    let inside = text.strip_prefix(QUOTES)?;
    let quote = text.chars().next()?;
    let mut is_escaped = false;
    let end = inside.find(|it: char| {
        let closes = it == quote && !is_escaped;
        is_escaped = quote == '"' && it == '\\' && !is_escaped;
        closes
    })?;
    let (value, after) = (&inside[..end], first_line(&inside[end + 1..]).trim());
    // A quote that was left open must not take in the settings up to the next one.
    let ends_well = after.is_empty() || after.starts_with(['#', ',', ';']);
    (ends_well || !value.contains(['\n', '\r'])).then_some((value, end + 2))
}

/// The value with which `line` begins, and the length of what was read. A comment or an inner object is left unread.
fn unquoted(line: &str) -> (&str, usize) {
    let ends = [line.find(" #"), line.find("\t#"), line.find("{\"")];
    let length = ends.into_iter().flatten().min().unwrap_or(line.len());
    (line[..length].trim_end().trim_end_matches([',', ';']).trim_start_matches(QUOTES), length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<(&str, &str)> {
        settings_in(text).into_iter().filter_map(|setting| Some((setting.name?, setting.value))).collect()
    }

    #[test]
    fn a_setting_is_read_however_it_is_written() {
        for text in [
            "KEY=a#b",
            "\u{feff}KEY=a#b\r\n",
            "export KEY=a#b # it's a note",
            "  export\tKEY = 'a#b'  \n",
            "KEY=\"a#b\" # \"note\"",
            "KEY=`a#b`",
            "# it's old\n#KEY=a#b",
            "KEY: a#b",
            "{\"KEY\": \"a#b\"}",
        ] {
            assert_eq!(read(text), [("KEY", "a#b")], "{text:?}");
        }
    }

    #[test]
    fn a_quoted_value_spans_lines_unless_its_quote_is_left_open() {
        assert_eq!(read("A=\"one\nB=\\\"two\"\nC='x\r\ny'\r\n"), [("A", "one\nB=\\\"two"), ("C", "x\r\ny")]);
        assert_eq!(read("A=\"one\nB=\"two\"\nC='three"), [("A", "one"), ("B", "two"), ("C", "three")]);
    }

    #[test]
    fn any_text_is_read_to_its_end() {
        let pieces = ["A", "=", ":", "\"", "'", "\\", "#", " ", "\n", "{", "é"];
        for number in 0..pieces.len().pow(4) {
            let text: String = (0..4).map(|place| pieces[number / pieces.len().pow(place) % pieces.len()]).collect();
            assert_eq!(read(&format!("{text}\nLAST=\"it\"")).last(), Some(&("LAST", "it")), "{text:?}");
        }
    }
}
