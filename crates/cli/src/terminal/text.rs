//! Text that is safe to send to a terminal.

use std::fmt::Display;
use std::ops::{Add, AddAssign};

use console::Style;
use rondo_spec::diagnostic::Diagnostic;

/// Styled text. Its only escape sequences are Rondo's own colours: control characters become visible on the way in.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Text(String);

/// A colour or weight, named for what it means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Strong,
    Faint,
    Good,
    Bad,
    Caution,
    Active,
}

impl Tone {
    pub fn on(self, text: impl Display) -> Text {
        let style = Style::new().force_styling(true);
        let style = match self {
            Self::Strong => style.bold(),
            Self::Faint => style.dim(),
            Self::Good => style.green(),
            Self::Bad => style.red(),
            Self::Caution => style.yellow(),
            Self::Active => style.cyan(),
        };
        let Text(safe) = text.to_string().into();
        Text(if safe.is_empty() { safe } else { style.apply_to(safe).to_string() })
    }
}

impl Text {
    /// What a program wrote for a terminal: its colours are dropped, and each redrawing of a line is a line.
    pub fn of_program(output: &str) -> Self {
        console::strip_ansi_codes(output).replace("\r\n", "\n").replace('\r', "\n").into()
    }

    /// Joins the parts that are not empty.
    pub fn join(parts: impl IntoIterator<Item = impl Into<Self>>, separator: &str) -> Self {
        let parts = parts.into_iter().map(|part| part.into().0).filter(|part| !part.is_empty());
        Self(parts.collect::<Vec<_>>().join(separator))
    }

    pub fn lines(lines: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self(lines.into_iter().map(|line| line.into().0).collect::<Vec<_>>().join("\n"))
    }

    /// Puts `margin` before each line.
    pub fn indented(&self, margin: impl Into<Self>) -> Self {
        let Self(margin) = margin.into();
        Self::lines(self.0.lines().map(|line| Self(format!("{margin}{line}"))))
    }

    /// One line of at most `width` columns.
    pub fn fitted(&self, width: usize) -> Self {
        Self(console::truncate_str(&self.0.replace(['\n', '\t'], " "), width, "…").into_owned())
    }

    pub fn width(&self) -> usize {
        console::measure_text_width(&self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn render(&self, colour: bool) -> String {
        if colour { self.0.clone() } else { console::strip_ansi_codes(&self.0).into_owned() }
    }
}

/// Keeps the escape sequences with which Rondo colours and redraws lines, and makes all others visible.
pub(super) fn without_unsafe_escapes(mut rendered: &str) -> String {
    let mut safe = String::new();
    while let Some(at) = rendered.find(['\x1b', '\r']) {
        let (before, rest) = rendered.split_at(at);
        let after = match rest.strip_prefix("\x1b[") {
            Some(code) => {
                code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix(['m', 'A', 'J', 'K'])
            }
            None => rest.strip_prefix('\r'),
        };
        safe += &Text::from(before).0;
        safe += after.map_or("␛", |after| &rest[..rest.len() - after.len()]);
        rendered = after.unwrap_or(&rest[1..]);
    }
    safe + &Text::from(rendered).0
}

/// Marks that make a terminal show text in another order than it has.
fn reorders(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Self(text.into());
        }
        let visible = |c: char| match c {
            '\n' | '\t' => c,
            // Unicode's control pictures, such as ␛.
            '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER),
            _ if c.is_control() || reorders(c) => char::REPLACEMENT_CHARACTER,
            _ => c,
        };
        Self(text.replace("\r\n", "\n").chars().map(visible).collect())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

/// A diagnostic has already made its excerpt printable.
impl From<&Diagnostic> for Text {
    fn from(diagnostic: &Diagnostic) -> Self {
        Self(format!("{}\n", diagnostic.render(true).trim_end()))
    }
}

impl<T: Into<Self>> AddAssign<T> for Text {
    fn add_assign(&mut self, other: T) {
        self.0 += &other.into().0;
    }
}

impl<T: Into<Self>> Add<T> for Text {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        self += other;
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible_even_inside_a_colour() {
        let text = Tone::Bad.on("a\x1b]0;title\x07\u{9b}2J\rb\u{202e}\r\n\tc");
        assert_eq!(text.render(false), "a␛]0;title␇�2J␍b�\n\tc");
        assert_eq!(text.render(true).matches('\x1b').count(), 2);
    }

    #[test]
    fn of_a_servers_escapes_only_colours_and_redrawing_pass() {
        let own = "\r\x1b[2A\x1b[1;31mé\x1b[0m\x1b[K\n\x1b[J";
        assert_eq!(without_unsafe_escapes(own), own);
        assert_eq!(without_unsafe_escapes("\x1b]52;c;eA==\x07\x1b[6n\u{9b}2J\x1b"), "␛]52;c;eA==␇␛[6n�2J␛");
    }

    #[test]
    fn a_programs_colours_are_dropped() {
        assert_eq!(Text::of_program("\x1b[31mred\x1b[0m 1%\r2%\r\n").render(true), "red 1%\n2%\n");
    }

    #[test]
    fn fitting_counts_columns() {
        assert_eq!((Tone::Good.on("日本語") + "\nです").fitted(8).render(false), "日本語 …");
    }
}
