//! Medians of interleaved rounds, and the Markdown table that reports them.

use std::time::Duration;

use crate::{Options, Result};

pub struct Table;

/// One way of doing the work. It gives the time that one round took.
pub type Contender<'a> = &'a mut dyn FnMut() -> Result<Duration>;

impl Table {
    pub fn begin() -> Self {
        println!("| Work | Measured | Target | Met |\n|---|---|---|---|");
        Self
    }

    /// A figure that others are compared with.
    pub fn note(&mut self, work: &str, measured: String) {
        println!("| {work} | {measured} | | |");
    }

    pub fn at_most(&mut self, work: &str, measured: f64, limit: f64, unit: &str) {
        self.row(work, measured, format!("at most {limit}"), unit, measured <= limit);
    }

    pub fn at_least(&mut self, work: &str, measured: f64, limit: f64, unit: &str) {
        self.row(work, measured, format!("at least {limit}"), unit, measured >= limit);
    }

    fn row(&mut self, work: &str, measured: f64, target: String, unit: &str, met: bool) {
        let digits = if measured < 20.0 && measured.fract() != 0.0 { 2 } else { 0 };
        println!("| {work} | {measured:.digits$} {unit} | {target} {unit} | {} |", if met { "yes" } else { "**no**" });
    }
}

/// In milliseconds. Contenders take turns, because a disk's sync time drifts by more than they differ.
pub fn medians(options: &Options, contenders: &mut [Contender]) -> Result<Vec<f64>> {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..options.rounds {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            times.push(contender()?);
        }
    }
    times.iter_mut().for_each(|times| times.sort());
    Ok(times.iter().map(|times| times[times.len() / 2].as_secs_f64() * 1e3).collect())
}
