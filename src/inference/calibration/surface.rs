//! Toys' likelihoods on the surface where a hold is true.

use crate::error::Result;
use crate::inference::Hold;
use crate::inference::figure::Evaluator;
use crate::math::linalg::packed;
use crate::math::simd::{LANES, Lanes};
use crate::refuse;
use crate::simulate::Moved;

/// The step of a figure's differences, in standard deviations.
const STEP: f64 = 2e-3;
/// A figure is on its level once a step along the solved coordinate is shorter than this, in the same unit.
const ON_LEVEL: f64 = 1e-4;
const MAX_STEPS: usize = 12;

fn lanes(each: impl Fn(usize) -> f64) -> Lanes {
    std::array::from_fn(each)
}

/// A figure as a function of the toys' coordinates.
struct Level<'a> {
    evaluator: Evaluator<'a>,
    moved: &'a [Moved],
    /// The coordinates that it reads, each with the step of its differences.
    read: Vec<(usize, f64)>,
    /// Its value at the truth.
    target: f64,
    /// The coordinate that follows from the others, and its step.
    solved: (usize, f64),
}

/// The surface through the truth. Its coordinates are the whole likelihood's, less those held or solved for.
pub struct Surface<'a> {
    pub kept: Vec<usize>,
    /// The slope of the held figure or first parameter in each coordinate, at the truth.
    pub normal: Vec<f64>,
    level: Option<Level<'a>>,
    start: Vec<f64>,
    point: Vec<Lanes>,
    whole: Vec<Lanes>,
}

impl Level<'_> {
    fn set(&mut self, k: usize, x: Lanes) {
        let Moved { index, parameter, truth } = &self.moved[k];
        self.evaluator.set(*index, x.map(|x| parameter.transform.value(*truth, x)));
    }

    /// The figure less its target, at `point`.
    fn at(&mut self, point: &[Lanes]) -> Lanes {
        (0..self.read.len()).for_each(|j| self.set(self.read[j].0, point[self.read[j].0]));
        self.beside(point, &[])
    }

    /// The same, some steps from the point last given to [`Level::at`].
    fn beside(&mut self, point: &[Lanes], steps: &[(usize, f64)]) -> Lanes {
        steps.iter().for_each(|&(k, by)| self.set(k, point[k].map(|x| x + by)));
        let found = self.evaluator.linked().map(|value| value - self.target);
        steps.iter().for_each(|&(k, _)| self.set(k, point[k]));
        found
    }

    /// Moves `point` onto the level by Newton's method, and gives the lanes where it could.
    fn solve(&mut self, point: &mut [Lanes]) -> [bool; LANES] {
        let ((k, step), mut is_solved) = (self.solved, [false; LANES]);
        let reach = if self.moved[k].parameter.transform.is_relative() { 2.0 } else { f64::INFINITY };
        for _ in 0..MAX_STEPS {
            let (here, ahead) = (self.at(point), self.beside(point, &[(k, 0.01 * step)]));
            let moves = lanes(|l| (0.01 * step * here[l] / (here[l] - ahead[l])).clamp(-reach, reach));
            point[k] = lanes(|l| point[k][l] + moves[l]);
            is_solved = moves.map(|by| by.abs() * STEP < ON_LEVEL * step);
            if (0..LANES).all(|l| is_solved[l] || moves[l].is_nan()) {
                break;
            }
        }
        is_solved
    }

    /// The figure's derivatives at `point`, laid out as in a `Quadratic` after its value.
    fn derivatives(&mut self, point: &[Lanes]) -> Vec<Lanes> {
        let n = point.len();
        let (mut out, here, mut above) = (vec![[0.0; LANES]; n * (n + 3) / 2], self.at(point), Vec::new());
        for at in 0..self.read.len() {
            let (i, h) = self.read[at];
            let [up, down] = [h, -h].map(|by| self.beside(point, &[(i, by)]));
            out[i] = lanes(|l| (up[l] - down[l]) / (2.0 * h));
            out[n + packed(i, i)] = lanes(|l| (up[l] - here[l] + (down[l] - here[l])) / (h * h));
            for &(j, other, own) in &above {
                let (both, own): (_, Lanes) = (self.beside(point, &[(i, h), (j, other)]), own);
                out[n + packed(i, j)] = lanes(|l| (both[l] - up[l] - (own[l] - here[l])) / (h * other));
            }
            above.push((i, h, up));
        }
        out
    }
}

impl<'a> Surface<'a> {
    /// `truth` has every parameter of the fit, and `sds` the standard deviation of each given the others.
    pub fn new(hold: Hold<'a>, moved: &'a [Moved], truth: &[f64], sds: &[f64]) -> Result<Self> {
        let n = moved.len();
        let start: Vec<f64> = moved.iter().map(Moved::start).collect();
        let (point, whole): (Vec<_>, _) =
            (start.iter().map(|&x| [x; LANES]).collect(), vec![[0.0; LANES]; 1 + n * (n + 3) / 2]);
        let mut fixed: Vec<usize> = (0..n).filter(|&k| hold.params().contains(&moved[k].index)).collect();
        if fixed.is_empty() {
            refuse!(Model, "the estimate is at its limit");
        }
        let (mut normal, mut level) = (vec![0.0; n], None);
        if let Hold::Figure(figure) = hold {
            let read: Vec<_> = fixed.iter().map(|&k| (k, STEP * sds[k])).collect();
            let evaluator = figure.evaluator(truth);
            let level = level.insert(Level { evaluator, moved, solved: read[0], read, target: 0.0 });
            level.target = level.at(&point)[0];
            normal = level.derivatives(&point)[..n].iter().map(|slope| slope[0]).collect();
            level.solved = level.straightest(&point, &normal, sds);
            fixed = vec![level.solved.0];
        } else {
            let own = &moved[fixed[0]];
            normal[fixed[0]] = own.parameter.transform.slope(own.truth).signum();
        }
        Ok(Self { kept: (0..n).filter(|k| !fixed.contains(k)).collect(), normal, level, start, point, whole })
    }

    /// A figure with the sign of the held one less its true value, at a point of the whole likelihood.
    pub fn departure(&mut self, point: &[Lanes]) -> Lanes {
        match &mut self.level {
            Some(level) => level.at(point),
            None => lanes(|l| (0..point.len()).map(|k| self.normal[k] * (point[k][l] - self.start[k])).sum()),
        }
    }

    /// Writes -log L and its derivatives in its own coordinates, from those that `whole` gives at a point.
    pub fn evaluate(
        &mut self,
        x: &[Lanes],
        out: &mut [Lanes],
        whole: impl FnOnce(&[Lanes], &mut [Lanes]) -> Result<()>,
    ) -> Result<()> {
        let (n, m, kept) = (self.point.len(), x.len(), &self.kept);
        self.point.iter_mut().zip(&self.start).for_each(|(to, &from)| *to = [from; LANES]);
        kept.iter().zip(x).for_each(|(&k, x)| self.point[k] = *x);
        let is_solved = self.level.as_mut().map_or([true; LANES], |level| {
            // The tangent plane gives the start.
            let k = level.solved.0;
            let along = |l: usize| {
                kept.iter().zip(x).map(|(&i, x)| self.normal[i] * (x[l] - self.start[i])).sum::<f64>()
            };
            self.point[k] = lanes(|l| self.start[k] - along(l) / self.normal[k]);
            level.solve(&mut self.point)
        });
        whole(&self.point, &mut self.whole)?;
        out[0] = lanes(|l| if is_solved[l] { self.whole[0][l] } else { f64::NAN });
        let (whole, pairs) = (&mut self.whole[1..], (0..m).flat_map(|a| (0..=a).map(move |b| (a, b))));
        let Some(level) = &mut self.level else {
            (0..m).for_each(|a| out[1 + a] = whole[kept[a]]);
            pairs.for_each(|(a, b)| out[1 + m + packed(a, b)] = whole[n + packed(kept[a], kept[b])]);
            return Ok(());
        };
        // The Lagrangian's derivatives, along the surface.
        let (k, figure) = (level.solved.0, level.derivatives(&self.point));
        let multiplier = lanes(|l| whole[k][l] / figure[k][l]);
        whole.iter_mut().zip(&figure).for_each(|(own, g)| *own = lanes(|l| own[l] - multiplier[l] * g[l]));
        let slopes: Vec<_> = kept.iter().map(|&i| lanes(|l| -figure[i][l] / figure[k][l])).collect();
        (0..m).for_each(|a| out[1 + a] = whole[kept[a]]);
        for (a, b) in pairs {
            let [ab, ak, bk, kk] = [(kept[a], kept[b]), (kept[a], k), (kept[b], k), (k, k)]
                .map(|(i, j)| whole[n + packed(i, j)]);
            out[1 + m + packed(a, b)] =
                lanes(|l| ab[l] + ak[l] * slopes[b][l] + slopes[a][l] * (bk[l] + kk[l] * slopes[b][l]));
        }
        Ok(())
    }
}

impl Level<'_> {
    /// The coordinate that is best solved for: one that moves the figure far, and nearly in a line.
    fn straightest(&mut self, point: &[Lanes], slopes: &[f64], sds: &[f64]) -> (usize, f64) {
        let (n, found) = (point.len(), self.derivatives(point));
        let score = |&(k, _): &(usize, f64)| {
            let (bounds, bend) =
                (self.moved[k].bounds(), (found[n + packed(k, k)][0] * sds[k] / slopes[k]).abs());
            let room = (self.moved[k].start() - bounds.lower).min(bounds.upper - self.moved[k].start());
            ((slopes[k] * sds[k]).abs() * (room / (5.0 * sds[k])).min(1.0) / (0.01 + bend)).max(0.0)
        };
        self.read.iter().copied().max_by(|a, b| score(a).total_cmp(&score(b))).unwrap_or(self.solved)
    }
}
