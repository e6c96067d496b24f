//! A likelihood with a kink at every row may sag between them, and so have a maximum on each. This walks
//! from one to its neighbours: it lets go of a row that the maximum rests on, and takes hold of another.

use std::sync::Arc;

use crate::data::Table;
use crate::error::Result;
use crate::expr::{BLOCK, Differentiator, Graph, Machine, Rows, Tape};
use crate::fit::{Coordinates, Goal, Likelihood, Problem, representative};
use crate::math::linalg::{Matrix, dot};
use crate::model::{Model, Scope, compiled};
use crate::optimize::{Bounds, Objective, Quadratic};

/// The distance, in sigmas, within which a point is on a kink.
const NEAR: f64 = 1e-5;
/// The least gain that is worth a move.
pub const KINK_GAIN: f64 = 1e-7;

/// A row, and which of its kinks.
type Kink = (usize, usize);

/// The objective, and where it has that value.
type Point = (f64, Vec<f64>);

/// A kink's value, and its gradient in the coordinates.
type Plane = (f64, Vec<f64>);

struct Walker<'a, 'b> {
    model: &'a Model,
    coordinates: Coordinates<'a>,
    bounds: &'a [Bounds],
    objective: &'a mut Likelihood<'b>,
    covariance: Matrix,
    table: &'a Table<'a>,
    /// Its row outputs are each kink, followed by its gradient in the free parameters.
    kinks: Machine,
}

/// A step and a covariance, as they are once the step must end on the `plane`; `false` if it has no say.
fn confine(step: &mut [f64], covariance: &mut Matrix, (value, normal): &Plane, least: f64) -> bool {
    let along = covariance.apply(normal);
    let (variance, miss) = (dot(normal, &along), value + dot(normal, step));
    if variance > least {
        step.iter_mut().zip(&along).for_each(|(step, along)| *step -= along * miss / variance);
        *covariance = Matrix::from_fn(step.len(), |i, j| covariance[(i, j)] - along[i] * along[j] / variance);
    }
    variance > least
}

impl Walker<'_, '_> {
    /// Calls `visit` with kink `which` of each row, at `x`.
    fn planes(&mut self, x: &[f64], rows: &Rows, which: usize, mut visit: impl FnMut(usize, &Plane)) {
        let (mut values, m) = (self.objective.origin.clone(), x.len());
        self.coordinates.advance(&mut values, x);
        self.kinks.bind(&self.model.inputs(&values));
        let slope =
            |k: usize| self.coordinates.parameter(k).transform.slope(values[self.coordinates.free[k]]);
        let (slopes, mut plane) = (Vec::from_iter((0..m).map(slope)), (0.0, vec![0.0; m]));
        for start in (0..rows.len()).step_by(BLOCK) {
            let block = self.kinks.block(rows, start);
            let outputs: Vec<&[f64]> = (0..=m).map(|k| block.values(which * (m + 1) + k)).collect();
            for (row, &value) in outputs[0].iter().enumerate() {
                plane.0 = value;
                (0..m).for_each(|k| plane.1[k] = outputs[k + 1][row] * slopes[k]);
                visit(start + row, &plane);
            }
        }
    }

    fn plane(&mut self, x: &[f64], (row, which): Kink) -> Plane {
        let (rows, mut found) = (self.table.rows(), None);
        let cells = rows.columns().iter().map(|column| column.get(row..=row));
        self.planes(x, &Rows::new(cells.map(Option::unwrap_or_default), 1), which, |_, plane| {
            found = Some(plane.clone())
        });
        found.expect("there is one row")
    }

    /// Takes Newton's step for `gradient` along the `held` kinks, and onto them. Gives the covariance along
    /// them, and the kinks that the others do not imply.
    fn advance(&mut self, x: &mut [f64], gradient: &[f64], held: &[Kink]) -> (Matrix, Vec<Kink>) {
        let (mut covariance, mut kept) = (self.covariance.clone(), held.to_vec());
        let mut step: Vec<f64> = covariance.apply(gradient).into_iter().map(|x| -x).collect();
        kept.retain(|&kink| {
            let plane = self.plane(x, kink);
            confine(&mut step, &mut covariance, &plane, 1e-9 * self.covariance.quadratic(&plane.1))
        });
        (0..x.len()).for_each(|k| x[k] = self.bounds[k].clamp(x[k] + step[k]));
        (covariance, kept)
    }

    /// Descends from `x` along the `held` kinks, for as long as it may get below `best`. Gives the lowest
    /// point, and the value that it was heading for.
    fn descend(&mut self, mut x: Vec<f64>, held: &[Kink], best: &mut Point) -> Result<Point> {
        let (mut at, level) = (Quadratic::new(x.len()), vec![0.0; x.len()]);
        let (mut last, mut hope) = (f64::INFINITY, (f64::INFINITY, x.clone()));
        for _ in 0..12 {
            // A kink may be curved.
            let covariance = (0..3).map(|_| self.advance(&mut x, &level, held).0).last().expect("it ran");
            self.objective.evaluate(&x, None, &mut at)?;
            if !(at.value() < last) {
                break;
            }
            let gain = 0.5 * covariance.quadratic(at.gradient());
            (last, hope) = (at.value(), (at.value() - gain, x.clone()));
            if last < best.0 - KINK_GAIN {
                *best = (last, x.clone());
            }
            if !(gain > 0.1 * KINK_GAIN && last - 3.0 * gain < best.0) {
                break;
            }
            self.advance(&mut x, at.gradient(), held);
        }
        Ok(hope)
    }

    /// `x`, moved so many sigmas off a kink by way of `covariance`.
    fn beside(&mut self, x: &[f64], kink: Kink, covariance: &Matrix, sigmas: f64) -> Vec<f64> {
        let normal = self.plane(x, kink).1;
        let (along, scale) = (covariance.apply(&normal), covariance.quadratic(&normal).sqrt());
        (0..x.len()).map(|k| self.bounds[k].clamp(x[k] + sigmas * along[k] / scale)).collect()
    }

    /// The nearest `count` rows of kink `which` that can be reached by way of `covariance`, each with its signed
    /// distance in sigmas. Of tied rows it gives one.
    fn nearest(&mut self, x: &[f64], which: usize, covariance: &Matrix, count: usize) -> Vec<(f64, Kink)> {
        let (mut found, whole) = (Vec::new(), self.covariance.clone());
        self.planes(x, &self.table.rows(), which, |row, (value, normal)| {
            let own = covariance.quadratic(normal);
            if value * value < 25.0 * own && own > 1e-9 * whole.quadratic(normal) {
                found.push((value / own.sqrt(), (row, which)));
            }
        });
        found.sort_unstable_by(|a, b| a.0.abs().total_cmp(&b.0.abs()).then(a.1.cmp(&b.1)));
        found.dedup_by(|a, b| a.0 == b.0 && a.0.abs() > NEAR);
        found.truncate(count);
        found
    }

    /// Whether the slope jumps at the kink's nearest row, and the value does not.
    fn is_sharp(&mut self, x: &[f64], which: usize) -> Result<bool> {
        let (covariance, mut x, mut at) = (self.covariance.clone(), x.to_vec(), Quadratic::new(x.len()));
        let Some(&(_, kink)) = self.nearest(&x, which, &covariance, 1).first() else { return Ok(false) };
        let mut jump = Quadratic::new(x.len());
        (0..3).for_each(|_| drop(self.advance(&mut x, jump.gradient(), &[kink])));
        for side in [-1.0, 1.0] {
            let beside = self.beside(&x, kink, &covariance, side * NEAR);
            self.objective.evaluate(&beside, None, &mut at)?;
            jump.all.iter_mut().zip(&at.all).for_each(|(jump, own)| *jump += side * own);
        }
        Ok(jump.value().abs() < 100.0 * NEAR && covariance.quadratic(jump.gradient()) > 100.0 * NEAR * NEAR)
    }

    /// The independent kinks that `x` is on.
    fn under(&mut self, sharp: &[usize], x: &[f64]) -> Vec<Kink> {
        let whole = self.covariance.clone();
        let near = sharp.iter().flat_map(|&which| self.nearest(x, which, &whole, 50));
        let on: Vec<Kink> =
            near.filter(|(distance, _)| distance.abs() < NEAR).map(|(_, kink)| kink).collect();
        self.advance(&mut x.to_vec(), &vec![0.0; x.len()], &on).1
    }

    /// Takes the last steps along the kinks, whose gain is too small for the value to show.
    fn polish(&mut self, sharp: &[usize], best: Point) -> Result<Point> {
        let (on, mut x, mut at) = (self.under(sharp, &best.1), best.1.clone(), Quadratic::new(best.1.len()));
        for _ in 0..2 {
            self.objective.evaluate(&x, None, &mut at)?;
            self.advance(&mut x, at.gradient(), &on);
        }
        self.objective.evaluate(&x, None, &mut at)?;
        Ok(if at.value() < best.0 + 0.01 * KINK_GAIN { (at.value(), x) } else { best })
    }

    /// Lowers `best` to the best of its neighbours, among `count` on each way out. Tells whether it was
    /// the lowest point of the kinks that it is on.
    fn look_around(&mut self, sharp: &[usize], count: usize, best: &mut Point) -> Result<bool> {
        let (value, x) = best.clone();
        let (on, level) = (self.under(sharp, &x), vec![0.0; x.len()]);
        let is_lowest = self.descend(x.clone(), &on, best)?.0 > value - 10.0 * KINK_GAIN;
        for freed in (0..=on.len()).rev() {
            let held: Vec<Kink> = (0..on.len()).filter(|&k| k != freed).map(|k| on[k]).collect();
            let covariance = self.advance(&mut x.clone(), &level, &held).0;
            for (&kink, side) in on.get(freed).iter().flat_map(|&kink| [(kink, -NEAR), (kink, NEAR)]) {
                let beside = self.beside(&x, kink, &covariance, side);
                self.descend(beside, &held, best)?;
            }
            // The nearest row on each side, of each kink, must have its turn.
            for (&which, side) in sharp.iter().flat_map(|which| [(which, -1.0), (which, 1.0)]) {
                let (kinks, mut misses) = (self.nearest(&x, which, &covariance, usize::MAX), 0);
                for (_, kink) in kinks.into_iter().filter(|kink| kink.0 * side > NEAR).take(count) {
                    let (hope, there) = self.descend(x.clone(), &[&held[..], &[kink]].concat(), best)?;
                    misses = if hope < best.0 + 1.0 { 0 } else { misses + 1 };
                    if misses > 4 {
                        break;
                    }
                    // The maximum may lie in the stretch beyond.
                    if count > 1 && hope < best.0 + 0.1 {
                        let beyond = self.beside(&there, kink, &covariance, -side * NEAR);
                        self.descend(beyond, &held, best)?;
                    }
                }
            }
        }
        Ok(is_lowest)
    }
}

/// The minimum that a walk from `best` ends on, if it meets sharp kinks and ends. It looks `count` rows to
/// each side, and takes its steps by the `covariance`.
pub fn walk_kinks(
    problem: &Problem,
    objective: &mut Likelihood,
    (bounds, covariance): (&[Bounds], Matrix),
    mut best: Point,
    count: usize,
) -> Result<Option<Point>> {
    let (model, layout, held) = (problem.model, &problem.data.layout, &objective.plan.held);
    let coordinates = Coordinates::new(model, held);
    let is_exact: Vec<bool> = (0..model.modelled).map(|c| layout.has_exact(c)).collect();
    let made = compiled(&[model], ("kinks", held, &is_exact), || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model);
        let free: Vec<_> = coordinates.free.iter().map(|&i| scope.params[i]).collect();
        let (mut differentiator, mut outputs) = (Differentiator::new(&graph, &free), Vec::new());
        for kink in scope.kinks(&model.root, &is_exact) {
            let gradient = differentiator.gradient(kink);
            if gradient.iter().any(|slope| slope.as_number() != Some(0.0)) {
                outputs.extend([kink].into_iter().chain(gradient));
            }
        }
        (Arc::new(Tape::new(&graph, &[], &outputs)), outputs.len() / (1 + free.len()))
    });
    if made.1 == 0 || problem.data.is_empty() || problem.request.goal != Goal::Likelihood {
        return Ok(None);
    }
    let (table, kinks) =
        (&representative(model, problem.data, !layout.is_plain()), Machine::new(&made.0, &[]));
    let (mut walker, mut sharp) =
        (Walker { model, coordinates, bounds, objective, covariance, table, kinks }, Vec::new());
    for which in 0..made.1 {
        sharp.extend(walker.is_sharp(&best.1, which)?.then_some(which));
    }
    for _ in 0..if sharp.is_empty() { 0 } else { 30 } {
        let (before, is_lowest) = (best.0, walker.look_around(&sharp, count, &mut best)?);
        if best.0 == before {
            return is_lowest.then(|| walker.polish(&sharp, best)).transpose();
        }
    }
    Ok(None)
}
