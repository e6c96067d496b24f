//! The search over `Λ`, freely or with one parameter held.

use super::layout::Layout;
use super::likelihood::{Likelihood, Reduced};
use crate::error::{Error, Result};
use crate::fit::linear::Target;
use crate::fit::{Diagnostics, Method, Work};
use crate::math::dense::{Constraint, add_scaled};
use crate::math::linalg::{Matrix, dot};
use crate::optimize::directional::{Minimum, Reading, Surface, minimize};
use crate::parallel::Control;

/// In a grouping's units. A smaller standard deviation is zero: it adds 1e-8 to a variance of one.
const NEGLIGIBLE: f64 = 1e-4;
/// With no more levels than this and three an effect, a likelihood may well have several maxima.
const FEW_LEVELS: usize = 12;

/// What a profile holds: coefficients of the basis, and at most one standard deviation.
#[derive(Default)]
pub struct Held {
    pub coefficients: Vec<Constraint>,
    pub scale: Option<(Target, f64)>,
}

pub struct Optimum {
    /// Each grouping's block of `Λ`.
    pub blocks: Vec<Matrix>,
    pub deviance: f64,
    pub sigma: f64,
    pub(super) reduced: Reduced,
    /// Of the criterion, along the rows of `frame`.
    pub(super) hessian: Matrix,
    pub(super) frame: Matrix,
    pub(super) diagnostics: Diagnostics,
}

/// A held standard deviation. Its term's effects are turned so that it is `σ` times one diagonal entry
/// of `Λ`, whose slot then holds `log σ`.
struct Turned {
    slot: usize,
    turn: Matrix,
    value: f64,
}

struct Search<'a> {
    likelihood: &'a Likelihood<'a>,
    held: &'a Held,
    turned: Option<Turned>,
    work: Work,
}

impl Search<'_> {
    /// The blocks as the point holds them, and `σ` unless it is free to take its best value.
    fn unpack(&self, point: &[f64]) -> (Vec<Matrix>, Option<f64>) {
        let layout = self.likelihood.layout;
        let mut blocks = layout.blocks(point);
        let Some(Turned { slot, value, .. }) = self.turned else {
            return (blocks, self.held.scale.map(|(_, sigma)| sigma));
        };
        let ([g, i, _], sigma) = (layout.slots[slot], pxfm::f_exp(point[slot]));
        blocks[g][i][i] = value / sigma;
        (blocks, Some(sigma))
    }

    /// Other starts: each effect of a grouping with few levels in turn absent, and dominant.
    fn restarts(&self, point: &[f64]) -> Vec<Vec<f64>> {
        let (Layout { slots, groups, .. }, mut starts) = (self.likelihood.layout, Vec::new());
        for (diagonal, &[g, i, j]) in slots.iter().enumerate() {
            let is_held = self.turned.as_ref().is_some_and(|turned| turned.slot == diagonal);
            if i != j || is_held || groups[g].levels > FEW_LEVELS + 3 * groups[g].width() {
                continue;
            }
            let row = || (0..slots.len()).filter(|&k| slots[k][..2] == [g, i]);
            let size = row().map(|k| point[k] * point[k]).sum::<f64>().sqrt();
            let mut start = point.to_vec();
            row().for_each(|k| start[k] = 0.0);
            if size > NEGLIGIBLE * groups[g].unit() {
                starts.push(start.clone());
            }
            start[diagonal] = 3.0 * size + 10.0 * groups[g].unit();
            starts.push(start);
        }
        starts
    }

    /// Moves `point` to the lowest minimum that is found.
    fn lowest(&self, point: &mut Vec<f64>, control: &Control) -> Result<Minimum> {
        let Layout { slots, groups, .. } = self.likelihood.layout;
        // As if each level's effects were seen without much noise.
        let curvature = |(slot, &[g, i, j]): (usize, &[usize; 3])| match &self.turned {
            Some(turned) if turned.slot == slot => 4.0 * self.likelihood.degrees_of_freedom(),
            _ => groups[g].levels as f64 * if i == j { 3.0 } else { 1.5 },
        };
        let curvatures: Vec<_> = slots.iter().enumerate().map(curvature).collect();
        let mut lowest = minimize(self, point, &curvatures, control);
        let starts = self.restarts(point);
        self.work.add_starts(1 + starts.len());
        let again = |(): &mut (), k: usize, control: &Control| {
            let mut start = starts[k].clone();
            match minimize(self, &mut start, &curvatures, control) {
                Err(Error::Fit(..)) => Ok(None),
                found => Ok(Some((start, found?))),
            }
        };
        let nanos = self.nanos() * (starts.len() * (20 + slots.len())) as f64;
        for (end, found) in control.map(starts.len(), nanos, || (), again)?.into_iter().flatten() {
            if lowest
                .as_ref()
                .map_or_else(|error| *error != Error::Stopped, |least| found.value < least.value - 1e-6)
            {
                (*point, lowest) = (end, Ok(found));
            }
        }
        lowest
    }
}

impl Surface for Search<'_> {
    fn read(&self, point: &[f64], with_gradient: bool, control: &Control) -> Result<Reading> {
        self.work.add_evaluation();
        let (likelihood, (mut blocks, sigma)) = (self.likelihood, self.unpack(point));
        let turned = self.turned.as_ref().map(|turned| {
            let [g, axis, _] = likelihood.layout.slots[turned.slot];
            let (held, (root, rotation)) =
                (blocks[g][axis][axis], rotate(&turned.turn.times(&blocks[g]), 0.0));
            blocks[g] = root;
            (turned, g, held, rotation)
        });
        let mut reduced = likelihood.reduce(&blocks, with_gradient, control)?;
        reduced.hold(&self.held.coefficients);
        let (reading, sigma) =
            (likelihood.criterion(&reduced, sigma), sigma.unwrap_or(likelihood.best_sigma(&reduced)));
        let mut weights = if likelihood.reml { reduced.restriction() } else { Vec::new() };
        weights.push(reduced.residual(sigma));
        let gradient = likelihood.slopes(&blocks, &reduced, &weights).map(|mut slopes| {
            let Some((Turned { slot, turn, .. }, g, held, rotation)) = turned else {
                return likelihood.layout.entries(&slopes);
            };
            slopes[g] = turn.times(&slopes[g]).times(&rotation.transposed());
            let mut gradient = likelihood.layout.entries(&slopes);
            gradient[*slot] = 2.0 * (likelihood.degrees_of_freedom() - reduced.squares / (sigma * sigma))
                - held * gradient[*slot];
            gradient
        });
        Ok(Reading { gradient, ..reading })
    }

    fn frame(&self, point: &[f64]) -> Matrix {
        let layout = self.likelihood.layout;
        let blocks = self.unpack(point).0;
        let roots: Vec<_> =
            blocks.iter().zip(&layout.groups).map(|(b, groups)| lower_root(b, groups.unit())).collect();
        Matrix::from_fn(point.len(), |direction, entry| {
            let ([g, i, j], [group, row, column]) = (layout.slots[direction], layout.slots[entry]);
            match &self.turned {
                Some(turned) if turned.slot == direction => f64::from(entry == direction),
                _ if (g, j) == (group, column) => roots[g][row][i],
                _ => 0.0,
            }
        })
    }

    fn nanos(&self) -> f64 {
        self.likelihood.nanos()
    }
}

/// The lower-triangular `L` with `L L' = B B' + floor² I`, by rotations, which square nothing; and `Q`
/// such that `B = L Q'` if there is no floor.
fn rotate(b: &Matrix, floor: f64) -> (Matrix, Matrix) {
    let q = b.size;
    let (mut root, mut rotation) =
        (Matrix::from_fn(q, |i, j| if i == j { floor } else { 0.0 }), Matrix::zeros(q));
    for column in 0..q {
        let mut rest: Vec<_> =
            (0..q).map(|i| b[i][column]).chain((0..q).map(|i| f64::from(i == column))).collect();
        for j in 0..q {
            let length = (root[j][j] * root[j][j] + rest[j] * rest[j]).sqrt();
            if length > 0.0 {
                let (cos, sin) = (root[j][j] / length, rest[j] / length);
                for i in j..2 * q {
                    let entry = if i < q { &mut root[i][j] } else { &mut rotation[i - q][j] };
                    (*entry, rest[i]) = (cos * *entry + sin * rest[i], cos * rest[i] - sin * *entry);
                }
            }
        }
    }
    (root, rotation)
}

pub(super) fn lower_root(b: &Matrix, floor: f64) -> Matrix {
    rotate(b, floor).0
}

/// The reflection that swaps `direction`, up to its sign, with axis `axis`.
fn reflection(direction: &[f64], axis: usize) -> Matrix {
    let mut normal = direction.to_vec();
    normal[axis] += dot(direction, direction).sqrt().copysign(direction[axis]);
    let mut reflection = Matrix::identity(direction.len());
    (0..normal.len())
        .for_each(|i| add_scaled(&mut reflection[i], -2.0 * normal[i] / dot(&normal, &normal), &normal));
    reflection
}

impl Likelihood<'_> {
    /// Uncorrelated effects, each of `size` of its grouping's units.
    pub(super) fn round_blocks(&self, size: f64) -> Vec<Matrix> {
        self.layout
            .groups
            .iter()
            .map(|groups| lower_root(&Matrix::zeros(groups.width()), size * groups.unit()))
            .collect()
    }

    /// The best of a ladder of round blocks.
    pub(super) fn start(&self, control: &Control) -> Result<Vec<Matrix>> {
        let (mut best, mut best_size, mut size) = (f64::INFINITY, 1.0, 1.0);
        while size < 4.0 * best_size && size < 1e17 {
            let value = self.criterion(&self.reduce(&self.round_blocks(size), false, control)?, None).value;
            if value < best {
                (best, best_size) = (value, size);
            }
            size *= 3.0;
        }
        Ok(self.round_blocks(best_size))
    }

    /// The maximum, with what is negligible set to zero.
    pub fn optimum(&self, control: &Control) -> Result<Optimum> {
        let search = Search { likelihood: self, held: &Held::default(), turned: None, work: Work::default() };
        let mut point = self.layout.entries(&self.first_blocks);
        let minimum = search.lowest(&mut point, control);
        let mut blocks = self.layout.blocks(&point);
        for (block, groups) in blocks.iter_mut().zip(&self.layout.groups) {
            let negligible = NEGLIGIBLE * groups.unit();
            for j in 0..block.size {
                if block[j][j].abs() < negligible {
                    (j..block.size).for_each(|i| block[i][j] *= f64::from(block[i][j].abs() >= negligible));
                }
            }
        }
        let reduced = self.reduce(&blocks, false, control)?;
        self.check_noise(&reduced)?;
        let (deviance, sigma) = (self.criterion(&reduced, None).value, self.best_sigma(&reduced));
        let Minimum { hessian, decrement, .. } = minimum?;
        Ok(Optimum {
            blocks,
            reduced,
            deviance,
            sigma,
            hessian,
            // The criterion is twice minus log L.
            diagnostics: search.work.diagnostics(Method::Newton, (0.5 * decrement).max(0.0).sqrt()),
            frame: search.frame(&point),
        })
    }

    /// The least criterion with one parameter held.
    pub fn deviance_at(&self, optimum: &Optimum, held: &Held, control: &Control) -> Result<f64> {
        let (mut blocks, mut turned) = (optimum.blocks.clone(), None);
        if let Some((Target::Sd { grouping, effect }, value)) = held.scale {
            let groups = &self.layout.groups[grouping];
            let axis = groups.terms.iter().find(|term| term.contains(&effect)).map_or(0, |term| term.start);
            let weights = &groups.transform.transposed()[effect];
            let slot = self.layout.slots.iter().position(|&slot| slot == [grouping, axis, axis]).unwrap_or(0);
            let turn = reflection(weights, axis);
            blocks[grouping] = lower_root(&turn.times(&blocks[grouping]), 0.0);
            blocks[grouping][axis][axis] = pxfm::f_log(optimum.sigma);
            turned = Some(Turned { slot, turn, value: value / dot(weights, weights).sqrt() });
        }
        let search = Search { likelihood: self, held, turned, work: Work::default() };
        Ok(search.lowest(&mut self.layout.entries(&blocks), control)?.value)
    }
}
