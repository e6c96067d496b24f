//! The law of `X + by`, for a family that has no location of its own.

use super::{Argument, Domain, End, Family, Sample, Side};
use crate::expr::Expr;

/// What its name adds to its family's.
pub const SHIFTED: &str = "/shifted";

/// A threshold is searched from this share of the values' range away, out to so many times that range.
const NEAREST: f64 = 1e-9;
const FARTHEST: f64 = 1e3;
const GRID_RATIO: f64 = 2.5;

/// Its arguments are the family's, and then the shift.
pub struct Shifted {
    family: &'static dyn Family,
    name: &'static str,
    arguments: &'static [Argument],
}

impl Shifted {
    /// For the registry, which keeps it for good.
    pub(super) fn new(family: &'static dyn Family) -> Self {
        let by = Argument::new("shift", if family.is_discrete() { Domain::Whole } else { Domain::Real });
        let (name, arguments) = ([family.name(), SHIFTED].concat(), [family.arguments(), &[by]].concat());
        Self { family, name: name.leak(), arguments: arguments.leak() }
    }
}

/// The shift, and the family's own arguments.
fn split<T: Copy>(args: &[T]) -> (T, &[T]) {
    (args[args.len() - 1], &args[..args.len() - 1])
}

impl Family for Shifted {
    fn name(&self) -> &'static str {
        self.name
    }

    fn arguments(&self) -> &'static [Argument] {
        self.arguments
    }

    fn unshifted(&self) -> Option<&'static dyn Family> {
        Some(self.family)
    }

    fn is_discrete(&self) -> bool {
        self.family.is_discrete()
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        let (by, own) = split(args);
        self.family
            .support(own)
            .map(|end| if end.as_number().is_some_and(f64::is_infinite) { end } else { end + by })
    }

    fn ends(&self) -> [End; 2] {
        [if self.is_discrete() { End::Fixed } else { End::Moving }; 2]
    }

    fn searched_argument(&self) -> Option<usize> {
        Some(self.arguments.len() - 1)
    }

    fn search_grid(&self, [least, greatest]: [f64; 2]) -> Vec<f64> {
        let shares = std::iter::successors(Some(NEAREST), |share| Some(share * GRID_RATIO));
        shares.take_while(|&share| share < FARTHEST).map(|share| least - share * (greatest - least)).collect()
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (by, own) = split(args);
        self.family.logpdf(x - by, own)
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (by, own) = split(args);
        self.family.quick_logpdf(x - by, own)
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (by, own) = split(args);
        self.family.log_tail(x - by, own, side)
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (by, own) = split(args);
        self.family.tail(x - by, own, side)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (by, own) = split(args);
        self.family.quantile(p, own, side) + by
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        let (by, own) = split(args);
        self.family.draw(own) + by
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let (x, (by, own)) = (sample.x, split(given));
        let known: Vec<_> = own.iter().map(|arg| arg.unwrap_or(x.number(1.0))).collect();
        let [low, high] = self.family.support(&known);
        let by = by.unwrap_or_else(|| {
            // Below the least value by a share of a typical distance from it, with room for the greatest too.
            let [least, greatest] = sample.extremes();
            let typical = sample.mean((x - least).max(0.0).sqrt()).square();
            let gap = typical.select(typical, 1.0) * (sample.size().sqrt().recip() * 2.0).min(0.5);
            least - gap.min((high - (greatest - least)) * 0.5)
        });
        // A censoring limit, or a row that belongs to another component, may lie outside the support.
        let y = x - by;
        let inside = if self.is_discrete() { y.within(low, high) } else { low.lt(y).and(y.lt(high)) };
        let harmless = inside.select(y, inside.select(y, 0.0).greatest());
        let mut starts = self.family.start(&sample.of(harmless).among(inside), own);
        starts.push(by);
        starts
    }
}
