//! Draws simulated data sets. Small ones come eight at a time, cut from one sample.

use smallvec::SmallVec;

use crate::error::Result;
use crate::expr::Machine;
use crate::family::Measurement;
use crate::math::simd::*;
use crate::parallel::Control;
use crate::random::{Seed, binomial, poisson};
use crate::simulate::ToySpec;
use crate::vectorized;

/// One simulated data set.
#[derive(Clone, Default)]
pub struct Toy {
    /// For each modelled column: its values, lower limits or counts, and its upper limits if it has any.
    pub columns: Vec<[Vec<f64>; 2]>,
    /// If it is a frequency table: each row's count, and its covariates.
    pub counts: Vec<f64>,
    pub given: Vec<Vec<f64>>,
    /// How far each reading of the outside measurements is from the data's.
    pub moves: Vec<f64>,
}

/// The machines and the room to draw the toys of one design.
pub struct Drawer {
    /// The toys last drawn.
    pub toys: Vec<Toy>,
    /// The truth's, and then each measurement's.
    samplers: Vec<Machine>,
    /// Each modelled column of all the toys, and the covariates that go with them.
    sample: Vec<Vec<f64>>,
    given: Vec<Vec<f64>>,
    /// Those of the parts of a simultaneous truth.
    pub(super) parts: Vec<Drawer>,
}

/// Pairs off the bins, then the pairs, and so on. Gives each first one's share of its pair, from the top down.
pub(crate) fn splits(mut chances: Vec<f64>) -> Vec<Vec<f64>> {
    let mut levels = Vec::new();
    while chances.len() > 1 {
        let sums: Vec<f64> = chances.chunks(2).map(|pair| pair.iter().sum()).collect();
        let share = |(pair, &sum): (&[f64], &f64)| if sum > 0.0 { pair[0] / sum } else { 1.0 };
        levels.push(chances.chunks(2).zip(&sums).map(share).collect());
        chances = sums;
    }
    levels.reverse();
    levels
}

/// Shares `total` among `bins` by halves, so that each level's binomials are drawn together.
pub(crate) fn multinomial(total: f64, splits: &[Vec<f64>], bins: usize, seed: Seed, counts: &mut Vec<f64>) {
    counts.clear();
    counts.resize(bins.next_multiple_of(2 * LANES), 0.0);
    counts[0] = total;
    vectorized!(simd => {
        let mut generator = seed.stream(0).open(simd);
        for level in splits {
            // From the end, so that no count is written over before it is split.
            for (at, shares) in level.chunks(LANES).enumerate().rev() {
                let (whole, mut padded) = (V::from_slice(simd, &counts[at * LANES..][..LANES]), [0.0; LANES]);
                padded[..shares.len()].copy_from_slice(shares);
                let first = binomial(&mut generator, whole, load(simd, &padded));
                let (low, high) = first.interleave(whole - first);
                low.store_slice(&mut counts[2 * at * LANES..][..LANES]);
                high.store_slice(&mut counts[(2 * at + 1) * LANES..][..LANES]);
            }
        }
    });
    counts.truncate(bins);
}

impl ToySpec {
    /// The toys that are drawn at once. Large ones are fitted one at a time, so only one need be held.
    pub fn together(&self) -> usize {
        if let Some(least) = self.parts.iter().map(Self::together).min() {
            return least;
        }
        if self.rows > 10_000.0 && self.has_rows() && self.counted.is_none() { 1 } else { LANES }
    }

    pub(crate) fn has_rows(&self) -> bool {
        self.limits.iter().any(|limits| limits.bins.is_none())
    }

    pub fn drawer(&self) -> Drawer {
        self.drawer_of(self.together())
    }

    fn drawer_of(&self, toys: usize) -> Drawer {
        let measurements = self.truth.constraints.iter().map(|constraint| constraint.spec.sampler(&[]));
        let toy = Toy {
            columns: vec![Default::default(); self.truth.modelled],
            moves: vec![0.0; self.truth.readings()],
            ..Toy::default()
        };
        Drawer {
            toys: vec![toy; toys],
            samplers: [self.truth.sampler(&self.values)].into_iter().chain(measurements).collect(),
            sample: vec![Vec::new(); self.truth.modelled],
            given: Vec::new(),
            parts: self.parts.iter().map(|own| own.drawer_of(toys)).collect(),
        }
    }

    /// Draws toy `index` and those that go with it. No fitted model affects them.
    pub fn draw(&self, drawer: &mut Drawer, seed: Seed, index: usize, control: &Control) -> Result<()> {
        let seed = seed.child("toy").nth((index / drawer.toys.len()) as u64);
        if !self.parts.is_empty() {
            self.draw_channels(drawer, seed, control)?;
            return self.measure(drawer, seed, control);
        }
        let extended = self.truth.extended().map(|mixture| mixture.parts[0].columns()[0]);
        let mut rows = [self.rows; LANES];
        if let Some(c) = extended {
            rows = [self.rows * self.limits[c].bins.as_ref().map_or(1.0, |(.., share)| *share); LANES];
            let stream = seed.child("rows").stream(0);
            rows = vectorized!(simd => poisson(&mut stream.open(simd), load(simd, &rows)).to_array());
        }
        if let Some(counted) = &self.counted {
            for (k, toy) in drawer.toys.iter_mut().enumerate() {
                let units = if extended.is_some() { &rows[k..=k] } else { &counted.units };
                self.draw_table(counted, units, toy, seed.child("table").nth(k as u64))?;
            }
            return self.measure(drawer, seed, control);
        }
        if self.has_rows() {
            self.draw_rows(drawer, &rows, seed, control)?;
        }
        for (c, limits) in self.limits.iter().enumerate() {
            for (k, toy) in drawer.toys.iter_mut().enumerate() {
                if let Some((edges, splits, total)) = &limits.bins {
                    let total = if extended == Some(c) { rows[k] } else { *total };
                    multinomial(
                        total,
                        splits,
                        edges.len() - 1,
                        seed.child("bins").nth((c * LANES + k) as u64),
                        &mut toy.columns[c][0],
                    );
                } else if !limits.censoring.is_none() {
                    limits.censoring.apply(&mut toy.columns[c], |row| row, seed.nth((c * LANES + k) as u64));
                }
            }
        }
        self.measure(drawer, seed, control)
    }

    /// Makes each outside measurement afresh, about the true values.
    fn measure(&self, drawer: &mut Drawer, seed: Seed, control: &Control) -> Result<()> {
        let mut reading = 0;
        for (k, constraint) in self.truth.constraints.iter().enumerate() {
            let (kind, seed) = (constraint.measurement(), seed.child("constraint").nth(k as u64));
            let mut drawn = vec![[0.0; LANES]; constraint.of.len()];
            let mut out: Vec<&mut [f64]> = drawn.iter_mut().map(|lanes| &mut lanes[..]).collect();
            constraint.spec.sample(&mut drawer.samplers[1 + k], &[], &[], seed, &mut out, control)?;
            for (of, drawn) in constraint.of.iter().zip(drawn) {
                let truth = self.truth.value(of, &self.values);
                // A draw is the old reading less an error, which is symmetric. The new one is the truth plus that.
                let moves = match kind {
                    Some(Measurement::Count) => {
                        let ([events, exposure], stream) =
                            (constraint.count(), seed.child("count").stream(0));
                        vectorized!(simd => {
                            (poisson(&mut stream.open(simd), splat(simd, truth * exposure)) - events).to_array()
                        })
                    }
                    Some(Measurement::Logarithm) => drawn.map(|drawn| pxfm::f_log(truth / drawn)),
                    _ => drawn.map(|drawn| truth - drawn),
                };
                drawer.toys.iter_mut().zip(moves).for_each(|(toy, by)| toy.moves[reading] = by);
                reading += 1;
            }
        }
        Ok(())
    }

    fn draw_rows(&self, drawer: &mut Drawer, rows: &Lanes, seed: Seed, control: &Control) -> Result<()> {
        let (Drawer { toys, samplers, sample, given, .. }, truth) = (drawer, &self.truth);
        for name in &truth.columns[truth.modelled + given.len()..] {
            given.push(self.given[self.covariate(name)?].1.repeat(toys.len()));
        }
        // A lone toy is drawn in place.
        let (len, is_alone) = (rows[..toys.len()].iter().sum::<f64>() as usize, toys.len() == 1);
        let places = sample
            .iter_mut()
            .zip(&mut toys[0].columns)
            .map(|(all, [own, _])| if is_alone { own } else { all });
        let mut out: SmallVec<[&mut [f64]; 4]> = SmallVec::new();
        for place in places {
            place.resize(len, 0.0);
            out.push(place);
        }
        if len > 0 {
            let given: SmallVec<[&[f64]; 4]> = given.iter().map(|column| &column[..]).collect();
            truth.sample(&mut samplers[0], &self.values, &given, seed, &mut out, control)?;
        }
        drop(out);
        for (c, all) in sample.iter().enumerate().filter(|_| !is_alone) {
            let mut rest = &all[..];
            for (toy, &rows) in toys.iter_mut().zip(rows) {
                rest[..rows as usize].clone_into(&mut toy.columns[c][0]);
                rest = &rest[rows as usize..];
            }
        }
        Ok(())
    }
}
