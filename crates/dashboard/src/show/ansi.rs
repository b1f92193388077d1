//! A program's output in its colours. Every other escape is dropped.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};
use maud::{Markup, html};

const COLOURS: [&str; 8] = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", "plain"];

#[derive(Clone, Copy, Default, PartialEq)]
struct Style {
    /// One of the eight basic colours, which the stylesheet fits to the page.
    colour: Option<u16>,
    is_bold: bool,
    is_faint: bool,
}

#[derive(Default)]
struct Screen {
    style: Style,
    pieces: Vec<(Style, String)>,
    /// How many pieces are before the current line.
    line_start: usize,
    /// Whether the next character writes over the line, as a progress bar does.
    has_returned: bool,
}

pub fn coloured(text: &str) -> Markup {
    let (mut parser, mut screen) = (Parser::<DefaultCharAccumulator>::new(), Screen::default());
    text.bytes().for_each(|byte| parser.advance(&mut screen, byte));
    html! { @for (style, text) in &screen.pieces {
        @if *style == Style::default() { (text) } @else {
            span.bold[style.is_bold].faint[style.is_faint] data-colour=[style.colour.map(|at| COLOURS[usize::from(at % 8)])] { (text) }
        }
    } }
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.has_returned) && character != '\n' {
            self.pieces.truncate(self.line_start);
        }
        match self.pieces[self.line_start..].last_mut() {
            Some((style, text)) if *style == self.style => text.push(character),
            _ => self.pieces.push((self.style, character.into())),
        }
        if character == '\n' {
            self.line_start = self.pieces.len();
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.has_returned = true,
            b'\n' | b'\t' => self.print(byte.into()),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: u8) {
        let mut codes = params.iter().flatten().copied().filter(|_| action == b'm');
        while let Some(code) = codes.next() {
            match code {
                0 => self.style = Style::default(),
                1 => self.style.is_bold = true,
                2 => self.style.is_faint = true,
                22 => (self.style.is_bold, self.style.is_faint) = (false, false),
                30..=37 | 90..=97 => self.style.colour = Some(code % 10),
                38 => self.style.colour = extended(&mut codes),
                39 => self.style.colour = None,
                48 | 58 => _ = extended(&mut codes),
                _ => {}
            }
        }
    }
}

/// The basic colour that is nearest to one of 256, or to one in red, green and blue.
fn extended(codes: &mut impl Iterator<Item = u16>) -> Option<u16> {
    let parts = match (codes.next()?, codes.next()?) {
        (5, basic @ ..16) => return Some(basic % 8),
        (5, cube @ ..232) => [(cube - 16) / 36, (cube - 16) / 6 % 6, (cube - 16) % 6],
        (5, _) => return Some(0),
        (_, red) => [red, codes.next()?, codes.next()?],
    };
    let half = parts.into_iter().max()? / 2;
    Some(parts.into_iter().zip([1, 2, 4]).filter(|(part, _)| *part > half).map(|(_, bit)| bit).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_stay_and_other_escapes_and_overwritten_lines_go() {
        let shown =
            coloured("\x1b[1;31m<é\x1b[0m\r\n10%\r99%\n\x1b]0;title\x07\x1b[38;2;0;200;0mok\x1b[K").into_string();
        let red = r#"<span class="bold" data-colour="red">&lt;é</span>"#;
        assert_eq!(shown, format!("{red}\n99%\n<span class=\"\" data-colour=\"green\">ok</span>"));
    }
}
