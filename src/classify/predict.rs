//! Puts a user's rows to the rule.

use std::sync::Arc;

use super::guard::Wall;
use super::{Reading, Rule};
use crate::data::{Column, Dataset, Observations};
use crate::error::{Result, show};
use crate::expr::{BLOCK, Block, Graph, Machine, Rows, Tape};
use crate::math::simd::*;
use crate::model::{Scope, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::{refuse, vectorized};

/// The outputs of the quick tape that come before the walled columns: the ratio, and the score.
const SCORES: usize = 2;

/// Decides a block by its quick scores and the guard's `walls`, and tells whether every ratio was finite.
fn decide(block: &Block, cut: f64, walls: &[Wall<f64>], out: &mut [bool]) -> bool {
    /// The eight truth values of each byte.
    static SPREAD: [[bool; LANES]; 256] = {
        let (mut table, mut i) = ([[false; LANES]; 256], 0);
        while i < 256 * LANES {
            table[i / LANES][i % LANES] = (i / LANES) >> (i % LANES) & 1 == 1;
            i += 1;
        }
        table
    };
    let (ratios, mut masks) = (block.vectors(0), [0u8; BLOCK / LANES]);
    let (scores, masks) = (&block.vectors(1)[..ratios.len()], &mut masks[..ratios.len()]);
    let is_finite = vectorized!(simd => {
        let mut doubt = Bits::splat(simd, 0);
        // The score goes with the first two walls, which are often all there are.
        for k in 0..walls.len().div_ceil(2).max(1) {
            let limits = |k: usize| match walls.get(k) {
                Some(wall) => (&block.vectors(wall.column)[..ratios.len()], wall.low, wall.high),
                None => (scores, f64::NEG_INFINITY, f64::INFINITY),
            };
            let ((x, low, high), (y, least, most)) = (limits(2 * k), limits(2 * k + 1));
            for i in 0..ratios.len() {
                let (x, y) = (load(simd, &x[i]), load(simd, &y[i]));
                let is_inside = x.simd_ge(low) & x.simd_le(high) & y.simd_ge(least) & y.simd_le(most);
                if k == 0 {
                    masks[i] = (is_inside & load(simd, &scores[i]).simd_gt(cut)).to_bitmask() as u8;
                    // Zero times a finite number has no bit set but the sign.
                    doubt |= bits_of(load(simd, &ratios[i]) * 0.0);
                } else {
                    masks[i] &= is_inside.to_bitmask() as u8;
                }
            }
        }
        (doubt << 1).simd_eq(0).all_true()
    });
    let (whole, rest) = out.as_chunks_mut();
    whole.iter_mut().zip(&*masks).for_each(|(out, &mask)| *out = SPREAD[usize::from(mask)]);
    rest.copy_from_slice(&SPREAD[usize::from(masks[masks.len() - 1])][..rest.len()]);
    is_finite
}

impl Rule {
    /// A machine of the quick formulas, and the walls that they leave to [`decide`], each with the place of
    /// its column among the outputs.
    fn quick_judge(&self) -> (Machine, Vec<Wall<f64>>) {
        let made = compiled(&self.models(), ("predict", self.key()), || {
            let (graph, mut walls) = (Graph::default(), Vec::new());
            let row = Scope { trusting: true, gaps: None, ..self.row(&graph, &self.exact()) };
            let judgement = self.judge(&row);
            let ratio = row.columns[self.good().modelled..]
                .iter()
                .fold(judgement.if_valid(judgement.ratio()), |ratio, &x| x * 0.0 + ratio);
            let mut outputs = vec![ratio, judgement.guarded_within(ratio, Some(&mut walls))];
            outputs.extend(walls.iter().map(|wall| row.columns[wall.column]));
            let limits: Vec<_> = walls.iter().flat_map(|wall| [wall.low, wall.high]).collect();
            (Arc::new(Tape::new(&graph, &limits, &outputs)), walls.len())
        });
        let machine = Machine::new(&made.0, &self.inputs());
        // A limit that is NaN stops nothing.
        let wall = |k: usize| Wall {
            column: SCORES + k,
            low: machine.output(2 * k)[0].max(f64::NEG_INFINITY),
            high: machine.output(2 * k + 1)[0].min(f64::INFINITY),
        };
        let walls = (0..made.1).map(wall).collect();
        (machine, walls)
    }

    /// Sets `out` to whether each row is accepted. Most rows need only the quick formulas: the careful
    /// ones run on those whose ratio is not finite.
    pub fn predict(&self, data: &Observations, out: &mut [bool], control: &Control) -> Result<()> {
        const PART: usize = 64 * BLOCK;
        let plain = |column: &Column| matches!(column, Column::Values(_));
        let in_full = |out: &mut [bool]| {
            let mut scores = vec![0.0; out.len()];
            self.scores(data, Reading::Score, &mut scores, control)?;
            out.iter_mut().zip(scores).for_each(|(is_accepted, score)| *is_accepted = score > self.cut);
            Ok(())
        };
        if !data.columns.iter().all(plain) {
            return in_full(out);
        }
        let rows = Rows::new(data.columns.iter().filter_map(|column| Some(column.limits()?[0])), out.len());
        let ((machine, walls), len) = (self.quick_judge(), out.len());
        let (copy, nanos) = (machine.copier(), machine.tape().row_nanos() * len as f64);
        let judge =
            |(quick, careful): &mut (Machine, Option<Machine>), part, out: &mut [bool], control: &Control| {
                let (first, mut doubtful) = (part * PART, Vec::new());
                for (start, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                    let block = quick.block(&rows, first + start);
                    if !decide(&block, self.cut, &walls, out) {
                        let ratios = (start..).zip(block.values(0));
                        doubtful.extend(ratios.filter(|(_, ratio)| !ratio.is_finite()).map(|(row, _)| row));
                    }
                }
                if doubtful.is_empty() {
                    return Ok(false);
                }
                let pick = |column: &&[f64]| doubtful.iter().map(|row| column[first + row]).collect();
                let (picked, mut scores): (Vec<Vec<f64>>, _) =
                    (rows.columns().iter().map(pick).collect(), vec![0.0; doubtful.len()]);
                let careful = careful.get_or_insert_with(|| self.scorer(&self.exact(), Reading::Score));
                let picked = Rows::new(picked.iter().map(|column| &column[..]), scores.len());
                let has_nan = careful.fill(&picked, Seed(0), &mut [&mut scores], control)?;
                doubtful.into_iter().zip(scores).for_each(|(row, score)| out[row] = score > self.cut);
                Ok(has_nan)
            };
        let has_nan = control.map_parts(out.chunks_mut(PART), nanos, || (copy(), None), judge)?;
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
