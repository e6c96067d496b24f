//! Toys drawn under a null, each fitted under the null and the alternative.

use super::surface::Surface;
use super::variates::ControlVariates;
use crate::error::Result;
use crate::inference::Hold;
use crate::math::linalg::{Matrix, dot, packed};
use crate::math::simd::{LANES, Lanes};
use crate::optimize::{LaneSet, Lockstep, lanes_of};
use crate::parallel::Control;
use crate::random::Seed;
use crate::simulate::{Moved, Simulation, ToyLikelihood};

/// The toys in a unit of work.
pub const UNIT: usize = 64;
/// The evaluations that a toy's two fits take, until they have been counted.
const EVALUATIONS: f64 = 10.0;
/// A logarithm or a logit that has moved this far is at its limit, and one that has not converged is at a third of it.
const AT_LIMIT: f64 = 12.0;
/// The squared distance from a maximum, in sigmas, at which a last Newton step gives log L to four places.
const SLACK: f64 = 2e-3;
/// The toys that each control variate needs, if its slope is not to cost more than it gains.
const TOYS_A_CONTROL: usize = 32;

#[derive(Clone, Copy)]
pub enum Null<'a> {
    /// The alternative on a surface through the truth, which has all of the fit's parameters.
    Held(Hold<'a>, &'a [f64]),
    /// A model of its own.
    Model(&'a Simulation<'a>),
}

#[derive(Clone, Copy)]
pub struct Trial {
    /// Twice the gain in log L; NaN if the toy has no fit.
    pub ratio: f64,
    /// The sign of the estimate less the truth, under a hold.
    pub sign: f64,
    /// Whether the held parameter's estimate is on its bound, and whether any is at its limit.
    pub is_on_bound: bool,
    pub is_at_limit: bool,
}

#[derive(Default)]
struct Unit {
    trials: Vec<Trial>,
    /// For the alternative and the null: each toy's gradient and Hessian of -log L at the truth.
    derivatives: [Vec<f64>; 2],
    /// Of eight toys each.
    evaluations: usize,
}

pub struct Trials<'a> {
    alt: &'a Simulation<'a>,
    null: Null<'a>,
    seed: Seed,
    /// Each coordinate's standard deviation given the others, where a figure is held.
    sds: Vec<f64>,
    units: usize,
    found: Unit,
}

/// Newton's method for eight toys at once, from the truth.
struct Maximiser<'a> {
    moved: Vec<&'a Moved>,
    lockstep: Lockstep,
    found: Vec<Lanes>,
    at_truth: Vec<Lanes>,
    evaluations: usize,
}

impl<'a> Maximiser<'a> {
    fn new(moved: Vec<&'a Moved>) -> Self {
        let n = moved.len();
        let found = vec![[0.0; LANES]; 1 + n * (n + 3) / 2];
        Self { moved, lockstep: Lockstep::rough(n, SLACK), at_truth: found.clone(), found, evaluations: 0 }
    }

    /// Gives the lanes that converged. `evaluate` is told whether its point is the truth.
    fn run(
        &mut self,
        lanes: LaneSet,
        mut evaluate: impl FnMut(&[Lanes], &mut [Lanes], bool) -> Result<()>,
    ) -> Result<LaneSet> {
        let outset: smallvec::SmallVec<[_; 8]> =
            self.moved.iter().map(|own| (own.start(), own.bounds())).collect();
        for lane in 0..LANES {
            self.lockstep.place(lane, |x, bounds| {
                outset.iter().enumerate().for_each(|(k, &own)| (x[k], bounds[k]) = own);
            });
        }
        self.lockstep.begin(lanes, [1.0; LANES]);
        self.evaluations = 0;
        while let Some(x) = self.lockstep.trial() {
            evaluate(x, &mut self.found, self.evaluations == 0)?;
            if self.evaluations == 0 {
                self.at_truth.copy_from_slice(&self.found);
            }
            self.evaluations += 1;
            self.lockstep.tell(|k| &self.found[k]);
        }
        Ok(self.lockstep.reached())
    }

    /// Whether some coordinate of a lane's maximum passes `test`.
    fn any(&self, lane: usize, test: impl Fn(&Moved, f64) -> bool) -> bool {
        self.moved.iter().zip(&self.lockstep.x).any(|(own, x)| test(own, x[lane]))
    }
}

/// What a thread keeps between units.
struct Bench<'a> {
    toys: Box<dyn ToyLikelihood + 'a>,
    null: NullFit<'a>,
    maximisers: [Maximiser<'a>; 2],
}

enum NullFit<'a> {
    Held(Box<Surface<'a>>),
    Model(Box<dyn ToyLikelihood + 'a>),
}

impl<'a> Trials<'a> {
    pub fn new(alt: &'a Simulation<'a>, null: Null<'a>, seed: Seed, control: &Control) -> Result<Self> {
        let (n, mut sds) = (alt.moved.len(), Vec::new());
        if let Null::Held(Hold::Figure(_), _) = null {
            let (mut toys, mut found) = (alt.source.open(), vec![[0.0; LANES]; 1 + n * (n + 3) / 2]);
            let start: Vec<_> = alt.moved.iter().map(|own| [own.start(); LANES]).collect();
            if toys.draw(seed, 0, control)? != 0 {
                toys.evaluate(&start, &mut found, control)?;
            }
            let information = |k| found[1 + n + packed(k, k)].iter().fold(0.0, |most, x| x.abs().max(most));
            sds.extend((0..n).map(|k| information(k).sqrt().recip()));
        }
        Ok(Self { alt, null, seed, sds, units: 0, found: Unit::default() })
    }

    /// A rough time for one toy.
    pub fn nanos(&self) -> f64 {
        let n = self.alt.moved.len() as f64;
        let counted = (self.found.evaluations * LANES) as f64 / self.drawn() as f64;
        // A figure is solved for, and differenced twice, at each of the null's evaluations.
        let figure = if let Null::Held(Hold::Figure(own), _) = self.null {
            own.nanos() * (4.0 + n + n * n / 4.0)
        } else {
            0.0
        };
        counted.max(EVALUATIONS) * (self.alt.nanos + figure + 30.0 + n * n * n / 20.0)
    }

    pub fn all(&self) -> &[Trial] {
        &self.found.trials
    }

    /// The toys drawn so far, with any that could not be evaluated.
    pub fn drawn(&self) -> usize {
        self.units * UNIT
    }

    fn surface(&self, hold: Hold<'a>, truth: &[f64]) -> Result<Surface<'a>> {
        Surface::new(hold, &self.alt.moved, truth, &self.sds)
    }

    fn bench(&self) -> Result<Bench<'a>> {
        let (null, moved) = match self.null {
            Null::Model(null) => (NullFit::Model(null.source.open()), null.moved.iter().collect()),
            Null::Held(hold, truth) => {
                let surface = self.surface(hold, truth)?;
                let moved = surface.kept.iter().map(|&k| &self.alt.moved[k]).collect();
                (NullFit::Held(surface.into()), moved)
            }
        };
        let maximisers = [self.alt.moved.iter().collect(), moved].map(Maximiser::new);
        Ok(Bench { toys: self.alt.source.open(), null, maximisers })
    }

    fn run_batch(&self, bench: &mut Bench, batch: usize, out: &mut Unit, control: &Control) -> Result<()> {
        let Bench { toys, null, maximisers: [wide, narrow] } = bench;
        let lanes = toys.draw(self.seed, batch, control)?;
        let converged = wide.run(lanes, |x, out, _| toys.evaluate(x, out, control))?;
        let departures = match null {
            NullFit::Held(surface) => {
                narrow.run(lanes, |x, out, is_truth| {
                    surface.evaluate(x, out, |point, whole| match is_truth {
                        true => {
                            whole.copy_from_slice(&wide.at_truth);
                            Ok(())
                        }
                        false => toys.evaluate(point, whole, control),
                    })
                })?;
                surface.departure(&wide.lockstep.x)
            }
            NullFit::Model(own) => {
                own.draw(self.seed, batch, control)?;
                narrow.run(lanes, |x, out, _| own.evaluate(x, out, control))?;
                [1.0; LANES]
            }
        };
        out.evaluations += wide.evaluations + narrow.evaluations;
        for lane in lanes_of(lanes) {
            let has_converged = converged >> lane & 1 == 1;
            let far = if has_converged { AT_LIMIT } else { AT_LIMIT / 3.0 };
            let is_at_limit = wide.any(lane, |own, x| own.parameter.transform.is_relative() && x.abs() > far);
            let is_on_bound = match self.null {
                Null::Held(Hold::Parameters(&[i]), _) => wide.any(lane, |own, x| {
                    own.index == i && !is_at_limit && (x <= own.bounds().lower || x >= own.bounds().upper)
                }),
                _ => false,
            };
            let has_fit = if is_at_limit { self.alt.has_limits } else { has_converged };
            let gain = narrow.lockstep.value[lane] - wide.lockstep.value[lane];
            let ratio = if has_fit && gain.is_finite() { 2.0 * gain.max(0.0) } else { f64::NAN };
            out.trials.push(Trial { ratio, sign: departures[lane].signum(), is_on_bound, is_at_limit });
            for (to, from) in out.derivatives.iter_mut().zip([&*wide, narrow]) {
                to.extend(from.at_truth[1..].iter().map(|entry| entry[lane]));
            }
        }
        Ok(())
    }

    /// Draws toys until there are so many.
    pub fn extend_to(&mut self, count: usize, control: &Control) -> Result<()> {
        let units = count.div_ceil(UNIT).saturating_sub(self.units);
        let run = |bench: &mut Result<Bench>, unit: usize, control: &Control| {
            let (bench, mut out) = (bench.as_mut().map_err(|error| error.clone())?, Unit::default());
            let first = (self.units + unit) * UNIT / LANES;
            (first..first + UNIT / LANES)
                .try_for_each(|batch| self.run_batch(bench, batch, &mut out, control))?;
            Ok(out)
        };
        for unit in control.map(units, self.nanos() * (units * UNIT) as f64, || self.bench(), run)? {
            self.found.trials.extend(unit.trials);
            self.found.evaluations += unit.evaluations;
            self.found.derivatives.iter_mut().zip(unit.derivatives).for_each(|(all, own)| all.extend(own));
        }
        self.units += units;
        Ok(())
    }

    /// Bartlett's identities as controls, and under a hold each toy's score for it, in standard deviations.
    ///
    /// The score has mean 0, and its square has the mean of the information. In a large sample they are the
    /// signed root and the ratio themselves, so that few toys suffice.
    pub fn controls(&self) -> Result<(ControlVariates, Vec<f64>)> {
        let (count, mut controls) = (self.all().len(), ControlVariates::default());
        let [wide, narrow] = self.found.derivatives.each_ref().map(|own| Scores::new(own, count));
        let mut along = vec![0.0; count];
        if let (Some(wide), Some(narrow)) = (wide, narrow) {
            controls.add(wide.excess().zip(narrow.excess()).map(|(wide, narrow)| wide - narrow).collect());
            if let Null::Held(hold, truth) = self.null {
                along = wide.along(&self.surface(hold, truth)?.normal);
                controls.add(along.clone());
            }
            for k in (0..wide.size).filter(|_| (wide.size + 2) * TOYS_A_CONTROL <= count) {
                controls.add(wide.each().map(|toy| toy[k]).collect());
            }
        }
        Ok((controls, along))
    }
}

/// The derivatives of some toys at the truth, and the inverse of their mean information.
struct Scores<'a> {
    all: &'a [f64],
    count: usize,
    size: usize,
    inverse: Matrix,
}

impl<'a> Scores<'a> {
    fn new(all: &'a [f64], count: usize) -> Option<Self> {
        let width = all.len().checked_div(count)?;
        let size = ((9 + 8 * width).isqrt() - 3) / 2;
        let mut this = Self { all, count, size, inverse: Matrix::default() };
        let mut information = vec![0.0; width - size];
        for toy in this.each() {
            information.iter_mut().zip(&toy[size..]).for_each(|(mean, own)| *mean += own / count as f64);
        }
        this.inverse = Matrix::from_packed(size, &information).inverse()?;
        Some(this)
    }

    fn each(&self) -> impl Iterator<Item = &'a [f64]> + use<'a> {
        let (all, width) = (self.all, self.all.len() / self.count);
        (0..self.count).map(move |toy| &all[toy * width..][..width])
    }

    /// The score statistic, less what the toy's own information leads one to expect of it.
    fn excess(&self) -> impl Iterator<Item = f64> {
        self.each().map(|toy| {
            let (score, information) = toy.split_at(self.size);
            let term = |(i, j): (usize, usize)| {
                (if i == j { 1.0 } else { 2.0 })
                    * self.inverse[(i, j)]
                    * (score[i] * score[j] - information[packed(i, j)])
            };
            (0..self.size).flat_map(|i| (0..=i).map(move |j| (i, j))).map(term).sum()
        })
    }

    /// The efficient score for a figure with these slopes, in standard deviations.
    fn along(&self, slopes: &[f64]) -> Vec<f64> {
        let direction = self.inverse.apply(slopes);
        let sd = dot(&direction, slopes).sqrt();
        self.each().map(|toy| -direction.iter().zip(toy).map(|(a, b)| a * b).sum::<f64>() / sd).collect()
    }
}
