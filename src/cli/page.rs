//! Lines and tables for a person: they fit the terminal, have colour where that is wanted, and
//! text in them stays text.

use std::io;

use chrono::{DateTime, Utc};
use console::{Style, Term, measure_text_width, truncate_str};

use super::terminal::{self, printable};

const GAP: &str = "   ";
/// A column is not made narrower than this.
const NARROWEST: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

pub struct Row {
    pub cells: Vec<String>,
    /// Of the cell at this index.
    pub tone: (usize, Tone),
    /// Lines to show below it.
    pub notes: Vec<String>,
}

pub struct Page {
    text: String,
    /// `None` for a pipe, which gets every line whole.
    width: Option<usize>,
    has_colour: bool,
}

impl Page {
    pub fn new() -> Self {
        let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let width =
            asked.or_else(|| Term::stdout().size_checked().map(|(_, columns)| columns.into()));
        Self {
            text: String::new(),
            width: width.filter(|it| *it > 0),
            has_colour: terminal::wants_colour(),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn print(&self) -> io::Result<()> {
        terminal::write(self.text.as_bytes())
    }

    /// Whole, however long.
    pub fn say(&mut self, text: &str) {
        self.text += &(printable(text) + "\n");
    }

    /// `Label:     text`, with later lines indented.
    pub fn field(&mut self, label: &str, text: &str, tone: Tone) {
        let label = format!("{:11}", format!("{label}:"));
        let text = printable(text).replace('\n', &format!("\n{:11}", ""));
        self.text += &format!("{label}{}\n", self.paint(&text, tone));
    }

    /// One line, cut to fit.
    pub fn line(&mut self, parts: &[(&str, Tone)]) {
        let line: String =
            parts.iter().map(|(text, tone)| self.paint(&on_one_line(text), *tone)).collect();
        self.text += &(truncate_str(line.trim_end(), self.width.unwrap_or(usize::MAX), "…")
            .into_owned()
            + "\n");
    }

    pub fn table(&mut self, header: &[&str], rows: &[Row]) {
        let header = Row {
            cells: header.iter().map(|it| it.to_string()).collect(),
            tone: (0, Tone::Plain),
            notes: Vec::new(),
        };
        let all = || [&header].into_iter().chain(rows);
        let widest = |column: usize| {
            all()
                .filter_map(|row| row.cells.get(column))
                .map(|cell| measure_text_width(&on_one_line(cell)))
                .max()
        };
        let widths = fit((0..header.cells.len()).filter_map(widest).collect(), self.width);
        for Row { cells, tone, notes } in all() {
            let pad = |(cell, width): (&String, &usize)| {
                let cell = truncate_str(&on_one_line(cell), *width, "…").into_owned();
                format!(
                    "{cell}{}{GAP}",
                    " ".repeat(width.saturating_sub(measure_text_width(&cell)))
                )
            };
            let mut cells: Vec<_> = cells.iter().zip(&widths).map(pad).collect();
            while cells.pop_if(|cell| cell.trim().is_empty()).is_some() {}
            cells.last_mut().into_iter().for_each(|last| last.truncate(last.trim_end().len()));
            let toned = cells
                .iter()
                .enumerate()
                .map(|(at, cell)| (cell.as_str(), if at == tone.0 { tone.1 } else { Tone::Plain }));
            self.line(&toned.collect::<Vec<_>>());
            notes.iter().for_each(|note| self.line(&[("  ", Tone::Plain), (note, Tone::Plain)]));
        }
    }

    fn paint(&self, text: &str, tone: Tone) -> String {
        let style = match tone {
            Tone::Plain => Style::new(),
            Tone::Good => Style::new().green(),
            Tone::Doubtful => Style::new().yellow(),
            Tone::Bad => Style::new().red(),
        };
        style.force_styling(self.has_colour).apply_to(text).to_string()
    }
}

fn on_one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// The last column gives way first, and then whichever is widest.
fn fit(mut widths: Vec<usize>, room: Option<usize>) -> Vec<usize> {
    let Some(room) = room else { return widths };
    let total = |widths: &[usize]| {
        widths.iter().map(|it| it + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
    };
    let excess = total(&widths).saturating_sub(room);
    match widths.last_mut() {
        Some(last) if excess == 0 || *last >= excess + NARROWEST => *last -= excess,
        _ => drop(widths.pop()),
    }
    while total(&widths) > room
        && let Some(widest) = widths.iter_mut().max().filter(|it| **it > NARROWEST)
    {
        *widest -= 1;
    }
    widths
}

/// `45s`, `12m`, `3h` or `20d`.
pub fn age(since: Option<DateTime<Utc>>) -> String {
    match since.map(|since| (Utc::now() - since).num_seconds().max(0)) {
        None => "-".into(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_column_gives_way_first_and_then_the_widest() {
        for (room, expected) in [
            (99, &[30, 10, 20][..]),
            (56, &[30, 10, 10]),
            (50, &[30, 10]),
            (30, &[17, 10]),
            (1, &[8, 8]),
        ] {
            assert_eq!(fit(vec![30, 10, 20], Some(room)), expected, "{room}");
        }
    }

    #[test]
    fn no_line_is_wider_than_the_terminal_or_has_an_escape() {
        let cells =
            ["名前がとても長いものです", "a\u{1b}[2J\tb\nc", &"x".repeat(90)].map(String::from);
        let rows = [Row { cells: cells.to_vec(), tone: (1, Tone::Bad), notes: cells.to_vec() }];
        for width in 1..150 {
            let mut page = Page { text: String::new(), width: Some(width), has_colour: false };
            page.table(&["A", "B", "C"], &rows);
            assert_eq!(page.text.lines().count(), 5);
            assert!(!page.text.contains('\u{1b}'));
            assert!(
                page.text.lines().all(|line| measure_text_width(line) <= width),
                "{}",
                page.text
            );
        }
    }
}
