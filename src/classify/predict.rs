//! Puts a user's rows to the rule.

use super::{Reading, Rule};
use crate::error::{Result, show};
use crate::expr::{BLOCK, Graph, Machine, Rows, Tape};
use crate::math::simd::*;
use crate::model::{Column, Dataset, Observations, Scope, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::{refuse, vectorized};

/// Decides a block by its quick ratios and their guarded scores, and tells whether those were enough.
fn decide(ratios: &[Lanes], scores: &[Lanes], cut: f64, out: &mut [bool]) -> bool {
    /// The eight truth values of each byte.
    static SPREAD: [[bool; LANES]; 256] = {
        let (mut table, mut i) = ([[false; LANES]; 256], 0);
        while i < 256 * LANES {
            table[i / LANES][i % LANES] = (i / LANES) >> (i % LANES) & 1 == 1;
            i += 1;
        }
        table
    };
    let mut accepted = [[false; LANES]; BLOCK / LANES];
    let is_enough = vectorized!(simd => {
        let mut doubt = Bits::splat(simd, 0);
        for i in 0..ratios.len() {
            accepted[i] = SPREAD[load(simd, &scores[i]).simd_gt(cut).to_bitmask() as u8 as usize];
            // Zero times a finite number has no bit set but the sign.
            doubt |= bits_of(load(simd, &ratios[i]) * 0.0);
        }
        (doubt << 1).simd_eq(0).all_true()
    });
    out.copy_from_slice(&accepted.as_flattened()[..out.len()]);
    is_enough
}

impl Rule {
    /// Sets `out` to whether each row is accepted. Most blocks need only the quick formulas: the
    /// careful ones run on one with a ratio that is not finite.
    pub fn predict(&self, data: &Observations, out: &mut [bool], control: &Control) -> Result<()> {
        const PART: usize = 64 * BLOCK;
        let (good, plain) = (self.good(), |column: &Column| matches!(column, Column::Values(_)));
        let in_full = |out: &mut [bool]| {
            let mut scores = vec![0.0; out.len()];
            self.scores(data, Reading::Score, &mut scores, control)?;
            out.iter_mut().zip(scores).for_each(|(is_accepted, score)| *is_accepted = score > self.cut);
            Ok(())
        };
        if !data.columns.iter().all(plain) {
            return in_full(out);
        }
        let kinds = self.exact();
        let tape = compiled(&self.models(), ("predict", self.key()), || {
            let graph = Graph::default();
            let row = Scope { trusting: true, gaps: None, ..self.row(&graph, &kinds) };
            let judgement = self.judge(&row);
            let ratio = row.columns[good.modelled..]
                .iter()
                .fold(judgement.if_valid(judgement.ratio()), |ratio, &x| x * 0.0 + ratio);
            Tape::new(&graph, &[], &[ratio, judgement.guarded(ratio)])
        });
        let (rows, inputs) = (
            Rows::new(data.columns.iter().filter_map(|column| Some(column.limits()?[0])), out.len()),
            self.inputs(),
        );
        let init = || (Machine::new(&tape, &inputs), None);
        let nanos = tape.row_nanos() * out.len() as f64;
        let has_nan =
            control.map_parts(out.chunks_mut(PART), nanos, init, |(quick, full), part, out, _| {
                let mut has_nan = false;
                for (k, out) in out.chunks_mut(BLOCK).enumerate() {
                    let block = quick.block(&rows, part * PART + k * BLOCK);
                    if !decide(block.vectors(0), block.vectors(1), self.cut, out) {
                        let block = full
                            .get_or_insert_with(|| self.scorer(&kinds, Reading::Score))
                            .block(&rows, part * PART + k * BLOCK);
                        out.iter_mut()
                            .zip(block.values(0))
                            .for_each(|(is_accepted, &score)| *is_accepted = score > self.cut);
                        has_nan |= block.values(0).iter().any(|score| score.is_nan());
                    }
                }
                Ok(has_nan)
            })?;
        if has_nan.contains(&true) { in_full(out) } else { Ok(()) }
    }

    /// Fills `out` with each row's `reading`. A row with a missing
    /// or infinite value gets minus infinity if `data` drops such rows, and is else refused.
    pub fn scores(
        &self,
        data: &Observations,
        reading: Reading,
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let (good, names) = (self.good(), self.columns());
        let lows: Vec<&[f64]> = data.columns.iter().filter_map(|column| Some(column.limits()?[0])).collect();
        if lows.len() < data.columns.len() {
            refuse!(Data, "a Histogram has no rows to classify");
        }
        let is_censored = |c: usize| matches!(data.columns[c], Column::Censored { .. });
        if (0..lows.len()).any(is_censored) {
            // Gaps go past the sorting as zeros, and are put back after it.
            let zeros = vec![0.0; out.len()];
            let columns = data.columns.iter().copied().collect();
            let mut data = Observations { columns, ..*data };
            let masked = || (0..lows.len()).filter(|&c| self.ignores_gaps && !is_censored(c));
            for c in masked() {
                data.columns[c] = Column::Values(&zeros);
            }
            for bad in &self.models()[1..] {
                let columns = self.places(bad).into_iter().flatten().map(|c| data.columns[c]).collect();
                let drop_missing = data.drop_missing;
                Dataset::new(bad, &Observations { columns, drop_missing, ..Observations::default() })?;
            }
            let mut sorted = Dataset::new(good, &data)?;
            for (group, c) in (0..sorted.groups.len()).flat_map(|group| masked().map(move |c| (group, c))) {
                let group = &mut sorted.groups[group];
                group.columns[c] = (0..group.len).map(|row| lows[c][group.row_number(row)]).collect();
            }
            out.fill(f64::NEG_INFINITY);
            for (group, kinds) in sorted.groups.iter().zip(&sorted.layout.groups) {
                let mut scores = vec![0.0; group.len];
                self.scorer(kinds, reading).fill(&group.rows(), Seed(0), &mut [&mut scores], control)?;
                scores.into_iter().enumerate().for_each(|(row, score)| out[group.row_number(row)] = score);
            }
        } else {
            let rows = Rows::new(lows.iter().copied(), out.len());
            if out.is_empty()
                || !self.scorer(&self.exact(), reading).fill(&rows, Seed(0), &mut [out], control)?
            {
                return Ok(());
            }
        }
        for (row, score) in out.iter_mut().enumerate().filter(|(_, score)| score.is_nan()) {
            if self.ignores_gaps && lows.iter().any(|column| !column[row].is_finite()) {
                *score = f64::NEG_INFINITY;
                continue;
            }
            let Some(c) = (0..lows.len()).find(|&c| !lows[c][row].is_finite() && !is_censored(c)) else {
                return Err(self.explain(&lows, row, Some(row)));
            };
            let label = if good.is_table() { format!("column '{}'", names[c]) } else { good.label(c) };
            match lows[c][row] {
                _ if data.drop_missing => *score = f64::NEG_INFINITY,
                x if x.is_nan() => refuse!(
                    Data,
                    "{label} has a missing value at row {row}; remove it, or pass missing=\"reject\" or \"ignore\""
                ),
                x => refuse!(Data, "{label} has {} at row {row}; values must be finite", show(x)),
            }
        }
        Ok(())
    }
}
