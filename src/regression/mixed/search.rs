//! The search over `Λ`, freely or with one parameter held.

use super::layout::Layout;
use super::likelihood::{Likelihood, Reduced};
use super::newton::{Reading, Surface, differences, minimize, moved};
use crate::error::{Error, Result};
use crate::parallel::Control;
use crate::refuse;
use crate::regression::basis::listed;
use crate::regression::dense::{Constraint, Factor, Square, add_scaled, dot};
use crate::regression::problem::Target;

/// In a grouping's units. A smaller standard deviation is zero: it adds 1e-8 to a variance of one.
const NEGLIGIBLE: f64 = 1e-4;
/// With no more levels than this for each of its first three effects, the likelihood may well have several maxima.
const FEW_LEVELS: usize = 15;

/// What a profile holds: coefficients of the basis, and at most one standard deviation.
#[derive(Default)]
pub struct Held {
    pub coefficients: Vec<Constraint>,
    pub scale: Option<(Target, f64)>,
}

pub struct Optimum {
    /// Each grouping's block of `Λ`.
    pub blocks: Vec<Square>,
    pub deviance: f64,
    pub sigma: f64,
}

/// A held standard deviation. Its term's effects are turned so that it is `σ` times one diagonal entry
/// of `Λ`, whose slot then holds `log σ`.
struct Turned {
    slot: usize,
    turn: Square,
    value: f64,
}

struct Search<'a> {
    likelihood: &'a Likelihood<'a>,
    held: &'a Held,
    turned: Option<Turned>,
}

impl Search<'_> {
    /// The blocks as the point holds them, and `σ` unless it is free to take its best value.
    fn unpack(&self, point: &[f64]) -> (Vec<Square>, Option<f64>) {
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
            if i != j || is_held || groups[g].levels > FEW_LEVELS * groups[g].width().min(3) {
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

    /// Moves `point` to the lowest minimum that is found, and returns the value there.
    fn lowest(&self, point: &mut Vec<f64>, control: &Control) -> Result<f64> {
        let mut lowest = minimize(self, point, control);
        for mut start in self.restarts(point) {
            match (minimize(self, &mut start, control), &lowest) {
                (Err(Error::Stopped), _) | (_, Err(Error::Stopped)) => return Err(Error::Stopped),
                (Ok(value), Ok(least)) if value > least - 1e-6 => {}
                (Ok(value), _) => (*point, lowest) = (start, Ok(value)),
                (Err(_), _) => {}
            }
        }
        lowest
    }
}

impl Surface for Search<'_> {
    fn read(&self, point: &[f64], control: &Control) -> Result<Reading> {
        let (mut blocks, sigma) = self.unpack(point);
        if let Some(Turned { slot, turn, .. }) = &self.turned {
            let g = self.likelihood.layout.slots[*slot][0];
            blocks[g] = lower_root(&turn.product(&blocks[g]), 0.0);
        }
        let mut reduced = self.likelihood.reduce(&blocks, control)?;
        reduced.hold(&self.held.coefficients);
        Ok(self.likelihood.criterion(&reduced, sigma))
    }

    fn frame(&self, point: &[f64]) -> Square {
        let layout = self.likelihood.layout;
        let blocks = self.unpack(point).0;
        let roots: Vec<_> =
            blocks.iter().zip(&layout.groups).map(|(b, groups)| lower_root(b, groups.unit())).collect();
        Square::from_fn(point.len(), |direction, entry| {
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

/// The lower-triangular `L` with `L L' = B B' + floor² I`, by rotations, which square nothing.
fn lower_root(b: &Square, floor: f64) -> Square {
    let q = b.size;
    let mut root = Square::from_fn(q, |i, j| if i == j { floor } else { 0.0 });
    for column in 0..q {
        let mut rest: Vec<_> = (0..q).map(|i| b[i][column]).collect();
        for j in 0..q {
            let length = (root[j][j] * root[j][j] + rest[j] * rest[j]).sqrt();
            if length > 0.0 {
                let (cos, sin) = (root[j][j] / length, rest[j] / length);
                for i in j..q {
                    (root[i][j], rest[i]) =
                        (cos * root[i][j] + sin * rest[i], cos * rest[i] - sin * root[i][j]);
                }
            }
        }
    }
    root
}

/// The reflection that swaps `direction`, up to its sign, with axis `axis`.
fn reflection(direction: &[f64], axis: usize) -> Square {
    let mut normal = direction.to_vec();
    normal[axis] += dot(direction, direction).sqrt().copysign(direction[axis]);
    let mut reflection = Square::identity(direction.len());
    (0..normal.len())
        .for_each(|i| add_scaled(&mut reflection[i], -2.0 * normal[i] / dot(&normal, &normal), &normal));
    reflection
}

impl Likelihood<'_> {
    fn entries(&self, blocks: &[Square]) -> Vec<f64> {
        self.layout.slots.iter().map(|&[g, i, j]| blocks[g][i][j]).collect()
    }

    /// Uncorrelated effects, each of `size` of its grouping's units.
    fn round_blocks(&self, size: f64) -> Vec<Square> {
        self.layout
            .groups
            .iter()
            .map(|groups| lower_root(&Square::zeros(groups.width()), size * groups.unit()))
            .collect()
    }

    /// The best of a ladder of round blocks.
    pub(super) fn start(&self, control: &Control) -> Result<Vec<Square>> {
        let (mut best, mut best_size, mut size) = (f64::INFINITY, 1.0, 1.0);
        while size < 4.0 * best_size && size < 1e17 {
            let value = self.criterion(&self.reduce(&self.round_blocks(size), control)?, None).value;
            if value < best {
                (best, best_size) = (value, size);
            }
            size *= 3.0;
        }
        Ok(self.round_blocks(best_size))
    }

    /// The blocks at the maximum, with what is negligible set to zero.
    pub(super) fn best_blocks(&self, control: &Control) -> Result<(Vec<Square>, Reduced)> {
        let search = Search { likelihood: self, held: &Held::default(), turned: None };
        let mut point = self.entries(&self.first_blocks);
        let converged = search.lowest(&mut point, control);
        let mut blocks = self.layout.blocks(&point);
        for (block, groups) in blocks.iter_mut().zip(&self.layout.groups) {
            let negligible = NEGLIGIBLE * groups.unit();
            for j in 0..block.size {
                if block[j][j].abs() < negligible {
                    (j..block.size).for_each(|i| block[i][j] *= f64::from(block[i][j].abs() >= negligible));
                }
            }
        }
        let reduced = self.reduce(&blocks, control)?;
        self.check_noise(&reduced)?;
        converged.map(|_| (blocks, reduced))
    }

    pub fn optimum(&self, control: &Control) -> Result<Optimum> {
        let (blocks, reduced) = self.best_blocks(control)?;
        Ok(Optimum {
            blocks,
            deviance: self.criterion(&reduced, None).value,
            sigma: self.best_sigma(&reduced),
        })
    }

    /// The errors of each grouping's standard deviations and then of `σ`, from the observed information.
    /// One that is zero has none.
    pub(super) fn spread_errors(
        &self,
        blocks: &[Square],
        reduced: &Reduced,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let search = Search { likelihood: self, held: &Held::default(), turned: None };
        let (point, here) = (self.entries(blocks), self.criterion(reduced, None));
        let (frame, h) = (search.frame(&point), here.spacing());
        let value = |step: &[f64], control: &Control| {
            Ok(search.read(&moved(&point, &frame, 1.0, step), control)?.value)
        };
        let (_, hessian) = differences(point.len(), here.value, h, self.nanos(), None, value, control)?;
        let spreads = |blocks: &[Square], reduced: &Reduced| -> Vec<f64> {
            let sigma = self.best_sigma(reduced);
            let roots =
                self.layout.groups.iter().zip(blocks).map(|(groups, block)| groups.root(block, sigma));
            roots.flat_map(|root| root.column_lengths()).chain([sigma]).collect()
        };
        let (units, nanos) = (Square::identity(point.len()), self.nanos() * point.len() as f64);
        let nudged = control.map(
            point.len(),
            nanos,
            || (),
            |(), k, control| {
                let blocks = self.layout.blocks(&moved(&point, &frame, h, &units[k]));
                Ok(spreads(&blocks, &self.reduce(&blocks, control)?))
            },
        )?;
        let factor = Factor::of(&hessian);
        let error = |(i, spread): (usize, f64)| {
            let slope =
                factor.whiten(&nudged.iter().map(|near| (near[i] / spread - 1.0) / h).collect::<Vec<_>>());
            // The second term is the error of σ at a given Λ.
            let relative = (2.0 * dot(&slope, &slope) + 0.5 / self.degrees_of_freedom()).sqrt();
            if spread > 0.0 && factor.is_complete() { spread * relative } else { f64::NAN }
        };
        Ok(spreads(blocks, reduced).into_iter().enumerate().map(error).collect())
    }

    /// The least criterion with one parameter held.
    pub fn deviance_at(&self, optimum: &Optimum, held: &Held, control: &Control) -> Result<f64> {
        let (mut blocks, mut turned) = (optimum.blocks.clone(), None);
        if let Some((Target::Spread { grouping, effect }, value)) = held.scale {
            let groups = &self.layout.groups[grouping];
            let axis = groups.terms.iter().find(|term| term.contains(&effect)).map_or(0, |term| term.start);
            let weights = &groups.transform.transposed()[effect];
            let slot = self.layout.slots.iter().position(|&slot| slot == [grouping, axis, axis]).unwrap_or(0);
            let turn = reflection(weights, axis);
            blocks[grouping] = lower_root(&turn.product(&blocks[grouping]), 0.0);
            blocks[grouping][axis][axis] = pxfm::f_log(optimum.sigma);
            turned = Some(Turned { slot, turn, value: value / dot(weights, weights).sqrt() });
        }
        let search = Search { likelihood: self, held, turned };
        search.lowest(&mut self.entries(&blocks), control)
    }

    /// Refuses variances that trade off against each other, the noise or the fixed effects.
    ///
    /// Their expected information is minus the Hessian of the restricted criterion's log-determinants,
    /// in parameters that `V` is linear in (Harville 1977).
    pub(super) fn check_identified(&self, control: &Control) -> Result<()> {
        let (slots, groups) = (&self.layout.slots, &self.layout.groups);
        let determinants = |step: &[f64], control: &Control| {
            let mut blocks = self.layout.blocks(step);
            for (block, groups) in blocks.iter_mut().zip(groups) {
                let variance = |i: usize, j: usize| block[i.max(j)][i.min(j)] + f64::from(i == j);
                *block = Factor::of(&Square::from_fn(block.size, variance)).lower;
                block.entries.iter_mut().for_each(|entry| *entry *= groups.unit());
            }
            let reduced = self.reduce(&blocks, control)?;
            Ok(reduced.log_determinant + reduced.factor.log_determinant())
        };
        let centre = determinants(&[], control)?;
        let (slope, bend) =
            differences(slots.len(), centre, 1e-3, self.nanos(), None, determinants, control)?;
        let free = (self.y.len() - self.near.len()) as f64;
        let information = Square::from_fn(slots.len(), |i, j| -bend[i][j] - slope[i] * slope[j] / free);
        let factor = Factor::of(&information);
        let lost = |j: usize| {
            let left = factor.lower[j][j] * factor.lower[j][j];
            !(left > 1e-5 * -bend[j][j] + 1e-8 * (10.0 + centre.abs()) && factor.growth[j] < 1e6)
        };
        let Some(j) = (0..slots.len()).find(|&j| lost(j)) else { return Ok(()) };
        let part = |k: usize| (factor.inverse[j][k] / factor.inverse[j][j]).abs();
        let mut names: Vec<_> =
            (0..=j).filter(|&k| part(k) > 0.01).map(|k| groups[slots[k][0]].name.to_owned()).collect();
        names.dedup();
        refuse!(
            Fit(NotIdentified),
            "the variances of {} cannot be told from each other, the residual noise or the fixed effects; look \
             for a grouping that is repeated or is also a fixed term, or a slope that never varies within a group",
            listed(names.iter())
        )
    }
}
