//! Probability families. Each is one file that states its formulas as expressions; the engine
//! derives, compiles and vectorises them.

mod all;
mod bernoulli;
mod beta;
mod beta_binomial;
mod binomial;
mod categorical;
mod cauchy;
mod chi_squared;
mod domain;
mod exponential;
mod facts;
mod gamma;
mod gen_pareto;
mod gev;
mod gumbel;
mod inverse_gaussian;
mod laplace;
mod log_logistic;
mod log_normal;
mod logistic;
mod negative_binomial;
mod normal;
mod poisson;
mod sample;
mod shared;
mod shifted;
mod skew_normal;
mod student_t;
#[cfg(test)]
mod tests;
mod uniform;
mod von_mises;
mod weibull;

pub use all::find;
pub use categorical::Categorical;
pub use domain::{Argument, Domain};
pub use facts::{End, Glimpse, HeavyTails, OrderStatistic, Ranked};
pub use normal::{Normal, normal_cdf, normal_log_cdf, normal_quantile};
pub use sample::Sample;
pub use shifted::SHIFTED;

use crate::expr::Expr;

/// `Lower` stands for P(X <= x) and `Upper` for P(X > x).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Lower,
    Upper,
}

impl Side {
    pub fn opposite(self) -> Self {
        if self == Self::Lower { Self::Upper } else { Self::Lower }
    }

    /// `x` for the lower side and `-x` for the upper: what a symmetric law needs.
    pub fn mirror(self, x: Expr) -> Expr {
        if self == Self::Lower { x } else { -x }
    }
}

/// What was read in an outside measurement, for which a family stands as a constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measurement {
    /// The parameter, with a symmetric error.
    Value,
    /// Its logarithm, with a normal error.
    Logarithm,
    /// A Poisson count, whose mean is the parameter times an exposure.
    Count,
}

/// How a fit smooths a corner while it searches.
#[derive(Clone, Copy)]
pub struct Smoothing<'g> {
    /// In units of the scale.
    pub width: Expr<'g>,
    /// True when the curvature wanted is the expected one, from which the errors come.
    pub expected: Expr<'g>,
}

/// A family's formulas.
///
/// Any argument may be uniform or vary by row. Results count only for valid arguments and for a
/// finite `x` in the support, whole if the family is discrete; for any other, kernels need only end.
pub trait Family: Sync {
    /// Its name in the registry and in saved files.
    fn name(&self) -> &'static str;

    fn arguments(&self) -> &'static [Argument];

    /// The family that it is a shift of, if it is one.
    fn unshifted(&self) -> Option<&'static dyn Family> {
        None
    }

    fn is_discrete(&self) -> bool {
        false
    }

    /// The length of a whole turn, if its values are angles.
    fn period(&self) -> Option<f64> {
        None
    }

    /// `x`, or the same angle on the turn that its quantiles lie on.
    fn wrapped<'g>(&self, x: Expr<'g>, _args: &[Expr<'g>]) -> Expr<'g> {
        x
    }

    /// The ends of the support, both included.
    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [f64::NEG_INFINITY, f64::INFINITY].map(|end| args[0].number(end))
    }

    /// The log-density: right everywhere, the ends of the support too, and twice differentiable in
    /// the arguments. Join its terms with [`Expr::plus`], so that uniform ones leave a sum's loop.
    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g>;

    /// A faster form of `logpdf`, for sums. Where it is not finite, `logpdf` is used instead.
    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        self.logpdf(x, args)
    }

    /// The log-likelihood of a sample under uniform arguments, for fits. Written in centred sufficient
    /// statistics, it makes a fit's steps independent of the rows. It too may fail by not being finite.
    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        sample.sum(self.quick_logpdf(sample.x, args))
    }

    /// The log of a tail, twice differentiable in the arguments. `x` is below the upper end of the
    /// support and, unless the family is discrete, above the lower end.
    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g>;

    /// A tail. It needs no derivatives.
    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        self.log_tail(x, args, side).exp()
    }

    /// The least `x` whose lower tail reaches `p`, or whose upper tail is down to `p`, for `p` strictly
    /// between 0 and 1. It needs no derivatives.
    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g>;

    /// A random value for each row.
    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        self.quantile(args[0].graph.uniform(), args, Side::Upper)
    }

    /// Start values of all the arguments, uniform and as near the maximum as is cheap. `given` holds
    /// the arguments already known, which may vary by row; what is returned for those is not used.
    ///
    /// A start at a limit of its domain (a scale of 0, a rate of 0) says that the maximum lies there.
    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>>;

    /// What it stands for as a constraint, if anything.
    fn measurement(&self) -> Option<Measurement> {
        None
    }

    /// For each row, the arguments that a fit to all the other rows would give, if that has a closed
    /// form; NaN where there is no such fit. `args` are uniform, and those that are `fitted` are the
    /// estimates from the whole sample, whose weights are counts.
    fn leave_one_out<'g>(
        &self,
        _: &Sample<'g>,
        _args: &[Expr<'g>],
        _fitted: &[bool],
    ) -> Option<Vec<Expr<'g>>> {
        None
    }

    /// The arguments to which a shift of `x` is added, if that is all it does.
    fn locations(&self) -> &'static [usize] {
        &[]
    }

    /// How the lower and the upper end of its support move.
    fn ends(&self) -> [End; 2] {
        [End::Fixed; 2]
    }

    /// The argument at which its density has a corner.
    fn corner(&self) -> Option<usize> {
        None
    }

    fn heavy_tails(&self) -> Option<HeavyTails> {
        None
    }

    /// The argument along which its likelihood may have several maxima, or none.
    fn searched_argument(&self) -> Option<usize> {
        None
    }

    /// Starts that may lead higher than the arguments that were `found`, while the searched one is free. The
    /// usual sample should get none: one that does is fitted alone, and not in a batch's lanes.
    fn other_starts(&self, _: Glimpse, _found: &[f64]) -> Vec<Vec<f64>> {
        Vec::new()
    }

    /// One more for a column that is cut off on both sides, from which the searched argument is held at first.
    fn start_between_limits(&self, _: Glimpse, _found: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// For a moving end: values of the searched argument along which its profile shows any maximum, given the
    /// least and the greatest value. They begin where the end closes on the values.
    fn search_grid(&self, _extremes: [f64; 2]) -> Vec<f64> {
        Vec::new()
    }

    /// The estimate of an argument from exact rows that share all the arguments, if it is one of their values.
    fn order_statistic(&self, _argument: usize) -> Option<OrderStatistic> {
        None
    }

    /// The variance of each such estimate, and the covariance of two.
    fn order_covariance(&self, _args: &[f64], _: Ranked) -> [f64; 2] {
        [f64::NAN; 2]
    }

    /// How far beyond such an estimate of an end the true one lies, at most, with probability `level`.
    fn end_gap(&self, _args: &[f64], _: Ranked, _level: f64) -> f64 {
        f64::NAN
    }

    /// `logpdf` with its corner, if it has one, smoothed.
    fn smoothed_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], _: Smoothing<'g>) -> Expr<'g> {
        self.logpdf(x, args)
    }

    /// `log_tail` with its corners smoothed, at any finite `x`. A corner's must match `smoothed_logpdf`,
    /// or smoothing would cost likelihood only while the corner is between the limits, and push it out.
    fn smoothed_log_tail<'g>(
        &self,
        x: Expr<'g>,
        args: &[Expr<'g>],
        side: Side,
        _: Smoothing<'g>,
    ) -> Expr<'g> {
        self.log_tail(x, args, side)
    }
}
