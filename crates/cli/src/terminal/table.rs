//! Aligned columns.

use super::{Screen, Text, Tone};

const GAP: usize = 2;
/// The last column is not cut to less than this, however narrow the terminal.
const LEAST_WIDTH: usize = 20;

/// Rows of `N` cells. On a terminal, one with a header cuts its last column to fit. One without rows prints nothing.
pub struct Table<const N: usize> {
    header: Option<[Text; N]>,
    rows: Vec<[Text; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(header: [&str; N], rows: impl IntoIterator<Item = [Text; N]>) -> Self {
        Self { header: Some(header.map(|name| Tone::Faint.on(name))), ..Self::bare(rows) }
    }

    pub fn bare(rows: impl IntoIterator<Item = [Text; N]>) -> Self {
        Self { header: None, rows: rows.into_iter().collect() }
    }

    pub fn lines(self) -> Vec<Text> {
        let header = self.header.filter(|_| !self.rows.is_empty());
        let screen = header.as_ref().and_then(|_| Screen::current().stdout_width);
        let rows: Vec<_> =
            header.into_iter().chain(self.rows).map(|row| row.map(|cell| cell.fitted(usize::MAX))).collect();
        let widths: [usize; N] = std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
        let line = |row: [Text; N]| {
            let (mut line, mut start, mut end) = (Text::default(), 0, 0);
            for (at, (cell, width)) in row.into_iter().zip(widths).enumerate() {
                let room = screen.filter(|_| at + 1 == N).map(|room| usize::from(room).saturating_sub(start));
                if !cell.is_empty() {
                    line += " ".repeat(start - end);
                    end = start + cell.width();
                    line += room.map_or(cell.clone(), |room| cell.fitted(room.max(LEAST_WIDTH)));
                }
                start += if width == 0 { 0 } else { width + GAP };
            }
            line
        };
        rows.into_iter().map(line).collect()
    }
}

/// Names beside their values, to stand under a heading. Empty values are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Text)>) -> Text {
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    Text::from(Table::bare(known.map(|(name, value)| [Tone::Faint.on(name), value]))).indented("  ")
}

impl<const N: usize> From<Table<N>> for Text {
    fn from(table: Table<N>) -> Self {
        Self::lines(table.lines())
    }
}
