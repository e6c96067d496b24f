//! A probability for each of some levels, which the rows hold as whole-number codes.
//!
//! Its tails follow the order of the codes. They mean nothing to a user, but serve to draw and to test.

use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::{Expr, Tier};

/// The least probability that a fit gives a level in a row's own term. A probability of 0 then has a slope,
/// by which a mixture's component may leave it.
const FLOOR: f64 = 1e-12;

/// Its arguments are the levels' probabilities.
pub struct Categorical {
    codes: Vec<f64>,
    /// The levels by rising code.
    order: Vec<usize>,
}

impl Categorical {
    pub const MAX_LEVELS: usize = 1000;

    /// There must be from 1 to [`Self::MAX_LEVELS`] codes, all distinct.
    pub fn new(codes: Vec<f64>) -> Self {
        let mut order: Vec<usize> = (0..codes.len()).collect();
        order.sort_by(|&a, &b| codes[a].total_cmp(&codes[b]));
        Self { codes, order }
    }

    pub fn codes(&self) -> &[f64] {
        &self.codes
    }

    /// The level that has this code.
    pub fn level(&self, code: f64) -> Option<usize> {
        let at = self.order.partition_point(|&k| self.codes[k] < code);
        self.order.get(at).copied().filter(|&k| self.codes[k] == code)
    }

    /// In each row, the one of `values` that belongs to its level.
    fn pick<'g>(&self, x: Expr<'g>, values: impl Iterator<Item = Expr<'g>>, otherwise: f64) -> Expr<'g> {
        let each = self.codes.iter().zip(values);
        each.fold(x.number(otherwise), |others, (&code, value)| x.equals(code).select(value, others))
    }

    fn counts<'g>(&self, sample: &Sample<'g>) -> Vec<Expr<'g>> {
        self.codes.iter().map(|&code| sample.sum(sample.x.equals(code))).collect()
    }

    /// The levels from the end of `side` inward, each with the total probability up to it and its own included.
    fn accumulated<'g>(&self, args: &[Expr<'g>], side: Side) -> Vec<(f64, Expr<'g>)> {
        let (mut order, mut total) = (self.order.clone(), args[0].number(0.0));
        if side == Side::Upper {
            order.reverse();
        }
        let step = |k: usize| {
            total = total + args[k];
            (self.codes[k], total)
        };
        order.into_iter().map(step).collect()
    }
}

impl Family for Categorical {
    fn name(&self) -> &'static str {
        "Categorical"
    }

    fn arguments(&self) -> &'static [Argument] {
        static ALL: [Argument; Categorical::MAX_LEVELS] = [Argument::new("p", Domain::Probability); _];
        &ALL[..self.codes.len()]
    }

    fn is_discrete(&self) -> bool {
        true
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [0, self.order.len() - 1].map(|end| args[0].number(self.codes[self.order[end]]))
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        if args.iter().any(|p| p.varies()) {
            return self.pick(x, args.iter().copied(), 0.0).ln();
        }
        let floored = |p: Expr<'g>| match p.tier() {
            Tier::Step => p * (1.0 - FLOOR * args.len() as f64) + FLOOR,
            _ => p,
        };
        self.pick(x, args.iter().map(|&p| floored(p).ln()), f64::NEG_INFINITY)
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let is_listed = self.pick(sample.x, std::iter::repeat(sample.x.number(1.0)), 0.0);
        let terms =
            self.counts(sample).into_iter().zip(args).map(|(count, &p)| count * count.select(p, 1.0).ln());
        terms.fold(sample.sum(is_listed.negated()).select(f64::NEG_INFINITY, 0.0), |sum, term| sum + term)
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        self.tail(x, args, side).ln()
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        self.accumulated(args, side).into_iter().fold(x.number(0.0), |outer, (code, total)| match side {
            Side::Lower => x.lt(code).select(outer, total),
            Side::Upper => x.lt(code).select(total, outer),
        })
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let steps = self.accumulated(args, side);
        let (&(last, total), others) = steps.split_last().expect("there is a level");
        // Rounding must not leave room for a level of no probability.
        let p = p * total;
        others.iter().rfold(p.number(last), |inner, &(code, reached)| {
            if side == Side::Lower { p.le(reached) } else { p.lt(reached) }.select(code, inner)
        })
    }

    fn start<'g>(&self, sample: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        self.counts(sample).into_iter().map(|count| count / sample.size()).collect()
    }

    fn leave_one_out<'g>(
        &self,
        sample: &Sample<'g>,
        args: &[Expr<'g>],
        fitted: &[bool],
    ) -> Option<Vec<Expr<'g>>> {
        let zero = sample.x.number(0.0);
        let others =
            self.counts(sample).into_iter().zip(&self.codes).map(|(all, &code)| all - sample.x.equals(code));
        let others: Vec<Expr> = others.collect();
        let total = |values: &[Expr<'g>], is_fitted: bool| {
            values.iter().zip(fitted).filter(|(_, is)| **is == is_fitted).fold(zero, |sum, (&x, _)| sum + x)
        };
        let share_a_row = (1.0 - total(args, false)) / total(&others, true);
        Some((0..args.len()).map(|k| if fitted[k] { others[k] * share_a_row } else { args[k] }).collect())
    }
}
