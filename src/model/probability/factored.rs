//! A matrix of correlations in a graph: factored once by one call, and then applied to rows by others.

use std::sync::Arc;

use crate::expr::{Call, Derivatives, Expr, Function, Graph, Primitive};
use crate::math::linalg::{Matrix, packed};
use crate::math::simd::*;
use crate::math::whitening::{Batch, Patterns, Whitening};
use crate::vectorized;

/// A rough time, for one row, of each entry of a triangle.
const ENTRY_NANOS: f64 = 0.025;

/// Correlations and their factor, unless they are not positive definite.
struct Factor {
    correlations: Vec<f64>,
    whitening: Option<Whitening>,
}

/// One factor for all the lanes, or one for each where data sets run side by side.
struct Factors(Vec<Factor>);

/// From the correlations to a handle of their factors, the log-determinant and the least pivot.
static FACTOR: Function = Function {
    run: factorise,
    // Nothing here has a derivative by a correlation, and a zero would hide that.
    derivatives: |args, value| Derivatives {
        first: vec![value.number(f64::NAN); args.len()],
        second: vec![],
    },
    outputs: 3,
    nanos: 1.0,
};

fn factorise(call: &mut Call) {
    let entries = 0..call.arity();
    let is_alike = |k: usize| call.read(k, 0).iter().all(|x| x.to_bits() == call.read(k, 0)[0].to_bits());
    let lanes = 0..if entries.clone().all(is_alike) { 1 } else { LANES };
    let each: Vec<Vec<f64>> =
        lanes.map(|lane| entries.clone().map(|k| call.read(k, 0)[lane]).collect()).collect();
    // A class is often its own truth, and a fit's steps leave held correlations as they were.
    let known =
        call.all_shared::<Factors>().find(|known| known.0.iter().map(|own| &own.correlations).eq(&each));
    let factor = |correlations: Vec<f64>| Factor {
        whitening: Whitening::new(&Matrix::of_correlations(&correlations)),
        correlations,
    };
    let factors = known.unwrap_or_else(|| Arc::new(Factors(each.into_iter().map(factor).collect())));
    for (lane, Factor { whitening, .. }) in factors.0.iter().enumerate() {
        let figures = whitening.as_ref().map(|own| [own.log_determinant(), own.pivots().fold(1.0, f64::min)]);
        (0..2)
            .for_each(|k| call.result(1 + k)[0][lane..].fill(figures.map_or(f64::NAN, |figures| figures[k])));
    }
    call.result(0)[0] = [call.share(factors); LANES];
}

/// What a factor does to a row. The first operand is the factor's handle, and the others are the row.
#[derive(Clone, Copy)]
enum Action {
    /// Gives independent standard normals the correlations.
    Colour,
    /// The squared distance from 0.
    Distance,
    /// That of the values that are not NaN, what leaving the others out adds to the log-determinant, and their count.
    PartialDistance,
    /// The gradient of the squared distance.
    Slope,
    /// The lower triangle of its Hessian. It takes no row.
    Curvature,
}

#[derive(Clone, Copy)]
struct Apply {
    action: Action,
    size: usize,
}

/// What a call keeps from block to block.
struct Room {
    rows: Vec<Batch>,
    results: Vec<Batch>,
    /// The factors that `patterns` belong to, lane by lane.
    factors: Arc<Factors>,
    patterns: [Patterns; LANES],
}

impl Apply {
    fn call<'g>(self, handle: Expr<'g>, row: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let call = handle.graph.call_shared(Arc::new(self), &[&[handle], row].concat());
        (0..self.outputs()).map(|k| call.output(k)).collect()
    }

    fn act(self, whitening: &Whitening, rows: &mut [Batch], results: &mut [Batch], patterns: &mut Patterns) {
        match self.action {
            Action::Colour => whitening.colour(rows, results),
            Action::Distance => results[0] = whitening.squared_lengths(rows),
            Action::PartialDistance => {
                let (mut row, rows_of) = (vec![0.0; self.size], &mut rows[..self.size]);
                for i in 0..Batch::ROWS {
                    row.iter_mut().zip(&*rows_of).for_each(|(x, column)| *x = column.values()[i]);
                    let has_gap = row.iter().any(|x| x.is_nan());
                    let (added, count) =
                        if has_gap { whitening.complete(&mut row, patterns) } else { (0.0, 0) };
                    row.iter().zip(&mut *rows_of).for_each(|(x, column)| column.values_mut()[i] = *x);
                    (results[1].values_mut()[i], results[2].values_mut()[i]) = (added, count as f64);
                }
                results[0] = whitening.squared_lengths(rows);
            }
            Action::Slope => vectorized!(_ => for (i, slope) in results[..self.size].iter_mut().enumerate() {
                *slope = Batch::ZERO;
                for (column, entry) in rows.iter().zip(&whitening.precision()[i]) {
                    slope.values_mut().iter_mut().zip(column.values()).for_each(|(sum, x)| *sum += 2.0 * entry * x);
                }
            }),
            Action::Curvature => {
                for (i, j) in (0..self.size).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                    results[packed(i, j)].values_mut().fill(2.0 * whitening.precision()[(i, j)]);
                }
            }
        }
    }

    /// Computes the vectors of a block from `first` on, as many as a batch holds, in the lanes from `lane` on.
    fn run_batch(self, call: &mut Call, room: &mut Room, first: usize, lane: usize) {
        let (Room { rows, results, factors, patterns }, most) = (room, Batch::ZERO.0.len());
        let count = most.min(call.vectors() - first);
        vectorized!(_ => for (k, column) in rows[..call.arity() - 1].iter_mut().enumerate() {
            match call.operand(1 + k).get(first..).and_then(<[Lanes]>::first_chunk) {
                Some(whole) => column.0 = *whole,
                None => column.0 = std::array::from_fn(|v| call.read(1 + k, first + v.min(count - 1))),
            }
        });
        match &factors.0[lane].whitening {
            Some(whitening) => self.act(whitening, rows, results, &mut patterns[lane]),
            None => results.iter_mut().for_each(|result| result.values_mut().fill(f64::NAN)),
        }
        vectorized!(_ => for (k, result) in results[..self.outputs()].iter().enumerate() {
            match call.result(k)[first..].first_chunk_mut() {
                Some(whole) if lane == 0 => *whole = result.0,
                _ => (0..count).for_each(|v| call.result(k)[first + v][lane..].copy_from_slice(&result.0[v][lane..])),
            }
        });
    }
}

impl Primitive for Apply {
    fn run(&self, call: &mut Call) {
        let factors = call.shared::<Factors>(call.read(0, 0)[0]);
        let room = || Room {
            rows: Batch::padded(self.size),
            results: Batch::padded(self.outputs()),
            factors: factors.clone(),
            patterns: Default::default(),
        };
        call.with_state(room, |call, kept| {
            if !Arc::ptr_eq(&kept.factors, &factors) {
                *kept = room();
            }
            for first in (0..call.vectors()).step_by(Batch::ROWS / LANES) {
                (0..factors.0.len()).for_each(|lane| self.run_batch(call, kept, first, lane));
            }
        });
    }

    fn derivatives<'g>(&self, args: &[Expr<'g>], value: Expr<'g>) -> Derivatives<'g> {
        let Action::Distance = self.action else {
            return Derivatives { first: vec![value.number(f64::NAN); args.len()], second: vec![] };
        };
        let (handle, zero) = (args[0], value.number(0.0));
        let slopes = Self { action: Action::Slope, ..*self }.call(handle, &args[1..]);
        let curvature = Self { action: Action::Curvature, ..*self }.call(handle, &[]);
        let row = |i: usize| [zero].into_iter().chain(curvature[packed(i, 0)..=packed(i, i)].iter().copied());
        Derivatives {
            first: [value.number(1.0)].into_iter().chain(slopes).collect(),
            second: [zero].into_iter().chain((0..self.size).flat_map(row)).collect(),
        }
    }

    fn outputs(&self) -> usize {
        match self.action {
            Action::Distance => 1,
            Action::PartialDistance => 3,
            Action::Colour | Action::Slope => self.size,
            Action::Curvature => packed(self.size, 0),
        }
    }

    fn nanos(&self) -> f64 {
        let triangle = ENTRY_NANOS * packed(self.size + 4, 0) as f64;
        triangle * if matches!(self.action, Action::Colour | Action::Distance) { 1.0 } else { 5.0 }
    }
}

/// Factored correlations. They must be the same in every row, and have no derivatives.
#[derive(Clone, Copy)]
pub(super) struct Factored<'g> {
    handle: Expr<'g>,
    size: usize,
}

impl<'g> Factored<'g> {
    pub fn new(graph: &'g Graph, correlations: &[Expr<'g>], size: usize) -> Self {
        Self { handle: graph.call(&FACTOR, correlations), size }
    }

    pub fn log_determinant(self) -> Expr<'g> {
        self.handle.output(1)
    }

    /// NaN unless they are positive definite.
    pub fn least_pivot(self) -> Expr<'g> {
        self.handle.output(2)
    }

    pub fn colour(self, normals: &[Expr<'g>]) -> Vec<Expr<'g>> {
        Apply { action: Action::Colour, size: self.size }.call(self.handle, normals)
    }

    /// The square of a standardised row's Mahalanobis distance.
    pub fn squared_distance(self, row: &[Expr<'g>]) -> Expr<'g> {
        Apply { action: Action::Distance, size: self.size }.call(self.handle, row)[0]
    }

    /// That of the values that are not NaN, the log-determinant of their correlations, and their count.
    pub fn partial_distance(self, row: &[Expr<'g>]) -> [Expr<'g>; 3] {
        let found = Apply { action: Action::PartialDistance, size: self.size }.call(self.handle, row);
        [found[0], found[1] + self.log_determinant(), self.size as f64 - found[2]]
    }
}
