//! The probability of a row under a model, as an expression.

mod angles;
pub(crate) mod asinh;
pub(crate) mod dip;
pub(crate) mod expression;
mod factored;
pub(crate) mod gaps;
pub(crate) mod gaussian;
pub(crate) mod invert;
mod pick;
pub(crate) mod poles;
pub(crate) mod sampling;
pub(crate) mod scope;
pub(crate) mod selection;
pub(crate) mod tabulate;
pub(crate) mod ufunc;
pub(crate) mod underflow;

use self::selection::{Truncation, meet};
use self::ufunc::log_gamma;
use super::{Leaf, Mixture, Model, Part, Scope};
use crate::data::{Censoring, Layout};
use crate::expr::{Expr, Tier};
use crate::family::{Sample, Side};
use crate::function;
use crate::math::special::log1mexp;

function!(LOG_COMPLEMENT, 0.9, |x| log1mexp(x), |_| [-odds(x)], [-odds(x) * (odds(x) + 1.0)]);

/// `p / (1 - p)` from `log p`.
fn odds(log_p: Expr) -> Expr {
    (-log_p).exp_m1().recip()
}

/// `log(1 - p)` from `log p`.
pub(super) fn log_complement(log_p: Expr) -> Expr {
    log_p.graph.call(&LOG_COMPLEMENT, &[log_p])
}

/// An interval `(low, high]`; `None` leaves a side open.
pub(super) type Interval<'g> = [Option<Expr<'g>>; 2];

/// How a log-likelihood's sum is written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// For one evaluation: a single pass. It may fail by not being finite.
    Once,
    /// For many evaluations: sufficient statistics where there are some. It may fail likewise.
    Repeated,
    /// Right everywhere.
    Careful,
}

impl<'g> Scope<'g> {
    /// True where `x`, which is finite, lies in the support of the leaf's family.
    fn in_family(&self, leaf: &Leaf, args: &[Expr<'g>], x: Expr<'g>) -> Expr<'g> {
        let [low, high] = leaf.family.support(args);
        if low.as_number() == Some(f64::NEG_INFINITY) && high.as_number() == Some(f64::INFINITY) {
            return self.number(1.0);
        }
        if leaf.family.is_discrete() { x.whole_within(low, high) } else { x.within(low, high) }
    }

    /// True where the leaf's column lies in its support and its window.
    pub fn in_support(&self, leaf: &Leaf) -> Expr<'g> {
        let x = self.columns[leaf.column];
        let args = self.args(&leaf.args);
        let limit =
            |k: usize, open: f64| leaf.truncation[k].as_ref().map_or(self.number(open), |arg| self.eval(arg));
        let [low, high] = leaf.family.support(&args);
        if leaf.truncation == [None, None] {
            self.in_family(leaf, &args, x)
        } else if leaf.family.is_discrete() {
            self.in_family(leaf, &args, x).and(x.within(limit(0, f64::MIN), limit(1, f64::MAX)))
        } else {
            x.within(limit(0, f64::MIN).max(low), limit(1, f64::MAX).min(high))
        }
    }

    /// `x` where `inside` holds, and elsewhere a point at which the family's derivatives are finite.
    fn harmless(&self, leaf: &Leaf, args: &[Expr<'g>], inside: Expr<'g>, x: Expr<'g>) -> Expr<'g> {
        if !self.differentiable {
            return x;
        }
        let [low, high] = leaf.family.support(args);
        let is_open = |end: Expr| end.as_number().is_some_and(f64::is_infinite);
        let point = match (is_open(low), is_open(high)) {
            _ if leaf.family.is_discrete() => low,
            _ if leaf.family.has_moving_end() => leaf.family.quantile(self.number(0.5), args, Side::Lower),
            (false, false) => low * 0.5 + high * 0.5,
            (false, true) => low + self.small_step(leaf, args, low),
            (true, false) => high - high.abs().max(1e-60) * 1e-3,
            (true, true) => return x,
        };
        inside.select(x, point.frozen())
    }

    /// A distance from the `low` end of a half-line that is short for any usual law. A painstaking scope makes sure.
    fn small_step(&self, leaf: &Leaf, args: &[Expr<'g>], low: Expr<'g>) -> Expr<'g> {
        let usual = low.abs().max(1e-60) * 1e-3;
        if !self.painstaking || leaf.family.density().is_some() || args.iter().any(|arg| arg.varies()) {
            return usual;
        }
        let reach = leaf.family.quantile(self.number(1e-3), args, Side::Upper);
        reach.within(1e-200, usual).select(reach, usual)
    }

    /// True where the leaf's column is strictly inside its family's support, and the column with a
    /// harmless value elsewhere.
    pub fn interior(&self, leaf: &Leaf) -> (Expr<'g>, Expr<'g>) {
        let (x, args) = (self.columns[leaf.column], self.args(&leaf.args));
        let [low, high] = leaf.family.support(&args);
        let inside = match self.in_family(leaf, &args, x) {
            all if all.as_number().is_some() => all,
            _ if leaf.family.is_discrete() => x.within(low, high),
            _ => low.lt(x).and(x.lt(high)),
        };
        (inside, self.harmless(leaf, &args, inside, x))
    }

    /// A tail of the leaf's family, or its log, at any finite `x`.
    pub(super) fn family_tail(&self, leaf: &Leaf, x: Expr<'g>, side: Side, log: bool) -> Expr<'g> {
        let (family, args) = (&leaf.family, self.args(&leaf.args));
        // With no exact values there is no corner in the likelihood. It has a kink wherever a jump passes a row's limit.
        let is_sharp = family.corner().is_some() && !self.never_exact.contains(&leaf.column)
            || x.varies() && family.jumps().into_iter().flatten().any(|end| args[end].tier() == Tier::Step);
        if let Some(smoothing) = self.smoothing.filter(|_| log && is_sharp) {
            return family.smoothed_log_tail(x, &args, side, smoothing);
        }
        let x = if family.is_discrete() { x.floor() } else { x };
        let [low, high] = family.support(&args);
        let test = |end: Expr<'g>, test: Expr<'g>| {
            if end.as_number().is_some_and(f64::is_infinite) { self.number(0.0) } else { test }
        };
        let (below, above) =
            (test(low, if family.is_discrete() { x.lt(low) } else { x.le(low) }), test(high, high.le(x)));
        let x = self.harmless(leaf, &args, below.or(above).negated(), x);
        let (value, [none, all]) = match log {
            true => (family.log_tail(x, &args, side), [f64::NEG_INFINITY, 0.0]),
            false => (family.tail(x, &args, side), [0.0, 1.0]),
        };
        let [first, last] = if side == Side::Lower { [none, all] } else { [all, none] };
        below.select(first, above.select(last, value))
    }

    /// The log of the probability that the leaf's family gives to an interval.
    fn log_between(&self, leaf: &Leaf, interval: Interval<'g>) -> Expr<'g> {
        match (leaf.family.period(), interval) {
            (Some(period), [Some(low), Some(high)]) => self.log_arc(leaf, [low, high], period),
            _ => self.log_on_line(leaf, interval),
        }
    }

    /// The same, as the difference of two tails.
    fn log_on_line(&self, leaf: &Leaf, interval: Interval<'g>) -> Expr<'g> {
        let tail = |x, side| self.family_tail(leaf, x, side, true);
        if let (Some(density), [Some(low), Some(high)]) = (leaf.family.density(), interval) {
            return density.log_between([low, high], &self.args(&leaf.args));
        }
        match interval {
            [None, None] => self.number(0.0),
            [Some(low), None] => tail(low, Side::Upper),
            [None, Some(high)] => tail(high, Side::Lower),
            // A log-tail near 0 keeps the digits of the other tail, until that underflows.
            [Some(low), Some(high)] if self.trusting && low.varies() => {
                let outer = tail(high, Side::Lower);
                let inner = tail(low, Side::Lower);
                let has_digits = (inner - outer).le(outer * 1e-7);
                outer.plus(log_complement(has_digits.select(inner - outer, f64::NAN)))
            }
            [Some(low), Some(high)] => {
                // Subtract in whichever tail the interval lies, where the digits are.
                let early = tail(low, Side::Lower).lt(-std::f64::consts::LN_2);
                let outer = early.select(tail(high, Side::Lower), tail(low, Side::Upper));
                let inner = early.select(tail(low, Side::Lower), tail(high, Side::Upper));
                let empty = outer.le(inner);
                let difference = empty
                    .select(f64::NEG_INFINITY, outer + log_complement(empty.select(-1.0, inner - outer)));
                if leaf.family.is_discrete() || low.varies() && self.differentiable && !self.painstaking {
                    return difference;
                }
                self.or_quadrature(leaf, [low, high], (outer - inner).lt(1e-5).and(low.lt(high)), difference)
            }
        }
    }

    /// `difference`, unless the tails `cancel` and the density is nearly level between the limits, as
    /// under a huge scale. Then Gauss's three-point rule is exact to rounding. It is level in the
    /// coordinate that opens the support out to the whole line: `x`, its logarithm or its logit.
    fn or_quadrature(
        &self,
        leaf: &Leaf,
        [low, high]: [Expr<'g>; 2],
        cancel: Expr<'g>,
        difference: Expr<'g>,
    ) -> Expr<'g> {
        let args = self.args(&leaf.args);
        let support = leaf.family.support(&args).map(Expr::as_number);
        let applies = cancel.and(self.in_family(leaf, &args, low)).and(self.in_family(leaf, &args, high));
        // Where the rule does not apply, its arithmetic must still stay finite.
        let spare = if support[0] == Some(0.0) { [0.25, 0.5].map(|x| self.number(x)) } else { [low, high] };
        let (low, high) = (applies.select(low, spare[0]), applies.select(high, spare[1]));
        let gap = applies.select(high - low, 0.25);
        let width = match support {
            [Some(0.0), Some(1.0)] => (gap / low / (1.0 - high)).ln_1p(),
            [Some(0.0), _] => (gap / low).ln_1p(),
            _ => gap,
        };
        let [first, middle, last] = [-0.15f64.sqrt(), 0.0, 0.15f64.sqrt()].map(|offset| {
            let along = width * (0.5 + offset);
            let (x, log_slope) = match support {
                [Some(0.0), Some(1.0)] => {
                    let x = low / (low + (1.0 - low) * (-along).exp());
                    (x, (x * (1.0 - x)).ln())
                }
                [Some(0.0), _] => (low * along.exp(), low.ln() + along),
                _ => (applies.select(low + along, low), self.number(0.0)),
            };
            leaf.family.logpdf(self.harmless(leaf, &args, applies, x), &args) + log_slope
        });
        let is_level = applies.and((first - middle).abs().max((last - middle).abs()).lt(0.01));
        let sides = is_level.select(first - middle, 0.0).exp() + is_level.select(last - middle, 0.0).exp();
        is_level.select(middle + (width * (sides * (5.0 / 18.0) + 8.0 / 18.0)).ln(), difference)
    }

    /// A window, whose ends are included, as an interval.
    pub(super) fn interval(&self, truncation: &Truncation, is_discrete: bool) -> Interval<'g> {
        let [low, high] = truncation.each_ref().map(|limit| limit.as_ref().map(|arg| self.eval(arg)));
        [low.map(|low| if is_discrete { -(-low).floor() - 1.0 } else { low }), high]
    }

    pub(super) fn truncation(&self, leaf: &Leaf) -> Interval<'g> {
        self.interval(&leaf.truncation, leaf.family.is_discrete())
    }

    /// The interval in which a column that is not exact is known to lie.
    pub(super) fn censoring(&self, column: usize) -> Interval<'g> {
        let x = self.columns[column];
        match self.kinds[column] {
            Censoring::Exact | Censoring::Absent => [None, None],
            Censoring::Above => [Some(x), None],
            Censoring::Below => [None, Some(x)],
            Censoring::Between => [Some(x), Some(self.uppers[column])],
        }
    }

    pub(super) fn log_truncation(&self, leaf: &Leaf) -> Expr<'g> {
        self.log_between(leaf, self.truncation(leaf))
    }

    fn leaf_log_probability(&self, leaf: &Leaf) -> Expr<'g> {
        let x = self.columns[leaf.column];
        match self.kinds[leaf.column] {
            Censoring::Absent => self.number(0.0),
            Censoring::Exact => {
                let (args, inside) = (self.args(&leaf.args), self.in_support(leaf));
                let x = self.harmless(leaf, &args, self.in_family(leaf, &args, x), x);
                let logpdf = match self.smoothing {
                    Some(smoothing) => leaf.family.smoothed_logpdf(x, &args, smoothing),
                    None => leaf.family.logpdf(x, &args),
                };
                let logpdf = logpdf.plus(-self.log_truncation(leaf));
                if inside.varies() {
                    inside.select(logpdf.gathered(), f64::NEG_INFINITY)
                } else {
                    inside.select(logpdf, f64::NEG_INFINITY)
                }
            }
            _ => self
                .log_between(leaf, meet(self.censoring(leaf.column), self.truncation(leaf)))
                .plus(-self.log_truncation(leaf)),
        }
    }

    /// `log Σ amount × probability` over a mixture's components.
    pub(super) fn log_blend(&self, mixture: &Mixture, amounts: &[Expr<'g>]) -> Expr<'g> {
        // One component's failure would not show in the sum.
        let careful = Self { trusting: false, ..self.clone() };
        let logs = mixture.parts.iter().map(|part| careful.log_probability(part));
        // A fit must be able to reach a weight of 0, so there the weights stay outside the exponentials.
        let (logs, factors): (Vec<Expr>, Vec<Expr>) = logs
            .zip(amounts)
            .enumerate()
            .map(|(k, (log, &amount))| {
                let (size, sign) = match mixture.dips.contains(&k) {
                    true => (amount.abs(), amount.sign()),
                    false => (amount, self.number(1.0)),
                };
                let size = if self.differentiable { size.max(1e-100).frozen() } else { size };
                (log.plus(size.ln()).gathered(), if self.differentiable { amount / size } else { sign })
            })
            .unzip();
        // Without the floor, a row that no component can give is NaN and not -inf.
        let floor = if self.trusting { logs[0] } else { self.number(f64::MIN).max(logs[0]) };
        let top = logs[1..].iter().fold(floor, |top, &log| top.max(log)).frozen();
        let sum = logs
            .iter()
            .zip(factors)
            .fold(self.number(0.0), |sum, (&log, factor)| sum + (log - top).exp() * factor);
        // Where a dip takes all there is, rounding may leave less than nothing.
        let sum = if mixture.dips.is_empty() { sum } else { sum.max(0.0) };
        sum.ln().plus(top)
    }

    /// The log of the density of the row, or of its probability where it is censored.
    pub fn log_probability(&self, part: &Part) -> Expr<'g> {
        match part {
            _ if part.columns().iter().all(|&column| self.kinds[column] == Censoring::Absent) => {
                self.number(0.0)
            }
            Part::Leaf(leaf) => match self.gaps {
                Some(gaps) => self.masked_log_probability(leaf, gaps),
                None => self.leaf_log_probability(leaf),
            },
            Part::Gaussian(gaussian) => self.gaussian_logpdf(gaussian),
            Part::Mixture(mixture) if mixture.is_selected() => self.selected_log_probability(mixture),
            Part::Mixture(mixture) => self.log_blend(mixture, &self.shares(mixture)),
            Part::Joint(parts) => self.graph.terms(parts.iter().map(|part| self.log_probability(part))),
        }
    }

    /// A row's term of the log-likelihood. For an extended mixture it is the log of a rate of rows.
    pub fn row_term(&self, part: &Part) -> Expr<'g> {
        match part {
            Part::Mixture(mixture)
                if mixture.extended && self.kinds[part.columns()[0]] != Censoring::Absent =>
            {
                self.log_blend(mixture, &self.amounts(mixture))
            }
            Part::Joint(parts) => self.graph.terms(parts.iter().map(|part| self.row_term(part))),
            _ => self.log_probability(part),
        }
    }

    /// 0 if `holds` is true in every row of the table, and else `otherwise`.
    fn unless_all(&self, holds: Expr<'g>, otherwise: f64) -> Expr<'g> {
        holds.frozen().least().equals(0.0).select(otherwise, 0.0)
    }

    fn factor_loglik(
        &self,
        part: &Part,
        table: usize,
        weights: Option<Expr<'g>>,
        purpose: Purpose,
    ) -> Expr<'g> {
        let Part::Leaf(leaf) = part else { return self.row_term(part).sum(table, weights) };
        let is_rounded = self.smoothing.is_some() && !leaf.family.is_smooth();
        if purpose == Purpose::Careful || is_rounded || self.kinds[leaf.column] != Censoring::Exact {
            return self.row_term(part).sum(table, weights);
        }
        let (sample, args) = (Sample::new(self.columns[leaf.column], table, weights), self.args(&leaf.args));
        let sum = match purpose {
            Purpose::Repeated if !args.iter().any(|arg| arg.varies()) => leaf.family.loglik(&sample, &args),
            _ => sample.sum(leaf.family.quick_logpdf(sample.x, &args)),
        };
        sum - sample.sum(self.log_truncation(leaf))
            + self.unless_all(self.in_support(leaf), f64::NEG_INFINITY)
    }

    /// NaN if an argument is not valid, or a covariate not finite, in some row; else 0.
    pub fn invalidity(&self, model: &Model, table: usize) -> Expr<'g> {
        // Another part of a simultaneous model has its rows checked in its own tables.
        let is_present = |&c: &usize| self.kinds[c] != Censoring::Absent;
        let here = (0..model.modelled).find(is_present).filter(|_| model.is_simultaneous());
        let is_here = |c: usize| here.is_none_or(|own| model.share_rows(own, c));
        let is_checked = |part: &&Part| {
            is_here(part.columns()[0]) || part.args().iter().all(|arg| arg.columns().count() == 0)
        };
        let valid = match here {
            Some(_) => model.root.factors().iter().filter(is_checked).map(|part| self.valid(part)).collect(),
            None => vec![self.valid(&model.root)],
        };
        // A function of a covariate might hide that it is not finite.
        let covariates =
            (model.modelled..self.columns.len()).filter(|&c| is_here(c)).map(|c| self.columns[c]);
        let finite = covariates
            .map(|x| (if self.trusting { x.sum(table, None) } else { x }).within(f64::MIN, f64::MAX));
        finite.chain(valid).fold(self.number(0.0), |sum, holds| sum + self.unless_all(holds, f64::NAN))
    }

    /// The log-likelihood of a data set in which each row counts `factor` times.
    pub fn loglik(&self, model: &Model, layout: &Layout, purpose: Purpose, factor: Expr<'g>) -> Expr<'g> {
        let extended = model.all_extended();
        let (mut total, mut events) = (self.number(0.0), vec![self.number(0.0); extended.len()]);
        for (table, kinds) in layout.groups.iter().enumerate() {
            let painstaking = purpose == Purpose::Careful;
            let scope = Self { trusting: !painstaking, painstaking, ..self.on(table, kinds) };
            let weights = self.weights(layout, table);
            for part in model.root.factors() {
                let sum = scope.factor_loglik(part, table, weights, purpose);
                // A lane with no rows in this table must not take NaN from its statistics.
                total = total
                    + if layout.groups.len() > 1 { self.graph.count(table).select(sum, 0.0) } else { sum };
            }
            for (mixture, events) in extended.iter().zip(&mut events) {
                if kinds[mixture.column()] != Censoring::Absent {
                    *events = *events + self.number(1.0).sum(table, weights);
                }
            }
            total = total + scope.invalidity(model, table);
        }
        total = total * factor;
        for (mixture, events) in extended.into_iter().zip(events) {
            // With no rows, nothing else would hold a dip back.
            for &k in mixture.dips.iter().filter(|_| layout.groups.is_empty()) {
                let headroom = self.headroom_of_dip(mixture, k).frozen();
                total = total
                    + if headroom.varies() {
                        self.number(0.0)
                    } else {
                        headroom.lt(0.0).select(f64::NAN, 0.0)
                    };
            }
            total = total - self.expected_rows(model, mixture) - log_gamma(events * factor + 1.0);
        }
        total
    }
}
