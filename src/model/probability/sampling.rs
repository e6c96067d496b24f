//! Quantiles and random rows, as expressions.

use super::invert::invert;
use super::log_complement;
use crate::data::Censoring;
use crate::expr::{Expr, Graph, Machine, Tape};
use crate::family::{Family, Normal, Side, normal_cdf};
use crate::model::resolved::Shape;
use crate::model::{Leaf, Mixture, Model, Part, Scope, compiled};

/// Where a sampler's randomness comes from.
pub enum Source {
    /// The machine's stream.
    Random,
    /// The same, knowing how the window lies for each leaf that is still to be drawn.
    Planned(std::vec::IntoIter<Inversion>),
    /// Standard normals in the columns of table 0, of which this many are used so far. A sampler is
    /// then a fixed map of them, and an importance sampler may choose where they fall.
    Normals(usize),
}

/// How a leaf's window lies in its family's law, which decides the quickest exact way to draw.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Inversion {
    /// It cuts off less than any uniform number can reach.
    Whole,
    /// This tail alone keeps the digits of every level in it.
    Within(Side),
    Anywhere,
}

impl Model {
    /// How each leaf's window lies at these values; nothing if none has one.
    pub(crate) fn windows(&self, values: &[f64]) -> Vec<Inversion> {
        let leaves = self.root.leaves();
        if leaves.iter().all(|leaf| leaf.truncation == [None, None]) {
            return Vec::new();
        }
        let tape = compiled(&[self], "windows", || {
            let graph = Graph::default();
            let scope = Scope::new(&graph, self);
            let shares = leaves.iter().flat_map(|leaf| scope.truncation_shares(leaf));
            let known: Vec<_> =
                shares.map(|share| if share.varies() { graph.number(f64::NAN) } else { share }).collect();
            Tape::new(&graph, &known, &[])
        });
        let shares: Vec<f64> = Machine::new(&tape, &self.inputs(values)).outputs().collect();
        let judge = |(leaf, &[below, mass, above]): (&&Leaf, &[f64; 3])| match () {
            () if below + above < 1e-18 => Inversion::Whole,
            () if mass > 1e-280 && mass > 0.05 * below && leaf.truncation[1].is_some() => {
                Inversion::Within(Side::Lower)
            }
            () if mass > 1e-280 && mass > 0.05 * above && leaf.truncation[0].is_some() => {
                Inversion::Within(Side::Upper)
            }
            () => Inversion::Anywhere,
        };
        leaves.iter().zip(shares.as_chunks().0).map(judge).collect()
    }
}

impl Source {
    pub(crate) fn normal<'g>(&mut self, graph: &'g Graph) -> Expr<'g> {
        match self {
            Self::Random | Self::Planned(_) => graph.normal(),
            Self::Normals(used) => graph.column(0, std::mem::replace(used, *used + 1)),
        }
    }

    fn uniform<'g>(&mut self, graph: &'g Graph) -> Expr<'g> {
        if let Self::Normals(_) = self { normal_cdf(self.normal(graph)) } else { graph.uniform() }
    }
}

impl<'g> Scope<'g> {
    /// A tail of a law of one column at a finite `x`, or its log.
    pub fn tail(&self, part: &Part, x: Expr<'g>, side: Side, log: bool) -> Expr<'g> {
        if let Part::Leaf(leaf @ Leaf { truncation: [None, None], .. }) = part {
            return self.family_tail(leaf, x, side, log);
        }
        let (mut scope, column) = (self.clone(), part.columns()[0]);
        scope.columns[column] = x;
        let [lower, upper] = match part.half_turn() {
            Some(half) => self.log_tails_on_turn(part, x, half),
            None => [Censoring::Below, Censoring::Above].map(|kind| {
                scope.kinds[column] = kind;
                scope.log_probability(part)
            }),
        };
        let (own, other) = if side == Side::Lower { (lower, upper) } else { (upper, lower) };
        if !log && matches!(part, Part::Leaf(_)) {
            return own.min(0.0).exp();
        }
        // The smaller tail holds the digits of both.
        let value = own.le(other).select(own, log_complement(other));
        if log { value } else { value.exp() }
    }

    /// The ends of the support of a law of one column.
    pub fn ends(&self, part: &Part) -> [Expr<'g>; 2] {
        let ends = match part {
            Part::Leaf(leaf) => Some(self.leaf_ends(leaf)),
            Part::Mixture(Mixture { parts, truncation, .. }) => parts
                .iter()
                .map(|part| self.ends(&part.inside(truncation)))
                .reduce(|[a, b], [c, d]| [a.min(c), b.max(d)]),
            Part::Joint(parts) => parts.first().map(|part| self.ends(part)),
            Part::Gaussian(_) => None,
        };
        ends.unwrap_or([f64::NEG_INFINITY, f64::INFINITY].map(|x| self.number(x)))
    }

    fn leaf_ends(&self, leaf: &Leaf) -> [Expr<'g>; 2] {
        let ([low, high], [first, last]) =
            (leaf.family.support(&self.args(&leaf.args)), self.truncation(leaf));
        match leaf.family.is_discrete() {
            true => [first.map_or(low, |x| low.max(x + 1.0)), last.map_or(high, |x| high.min(x.floor()))],
            false => [first.map_or(low, |x| low.max(x)), last.map_or(high, |x| high.min(x))],
        }
    }

    /// The family's probability below the leaf's window, in it and above it.
    fn truncation_shares(&self, leaf: &Leaf) -> [Expr<'g>; 3] {
        let [first, last] = self.truncation(leaf);
        let outside = |end: Option<Expr<'g>>, side| {
            // An arc may pass the ends of the family's own turn, and then lies between no two of its quantiles.
            if leaf.family.period().is_some() {
                return self.number(f64::NAN);
            }
            end.map_or(self.number(0.0), |x| self.family_tail(leaf, x, side, false))
        };
        [outside(first, Side::Lower), self.log_truncation(leaf).exp(), outside(last, Side::Upper)]
    }

    /// `exact` asks that a discrete quantile agree with the tails even where they equal `p`.
    pub fn leaf_quantile(&self, leaf: &Leaf, p: Expr<'g>, side: Side, exact: bool) -> Expr<'g> {
        let args = self.args(&leaf.args);
        if leaf.truncation == [None, None] {
            return leaf.family.quantile(p, &args, side);
        }
        let ([below, mass, above], [low, high]) = (self.truncation_shares(leaf), self.leaf_ends(leaf));
        let (to, from) = if side == Side::Lower { (p, 1.0 - p) } else { (1.0 - p, p) };
        let (lower, upper) = (to * mass + below, from * mass + above);
        let by =
            |tail: Expr<'g>, side| leaf.family.quantile(tail.min(0.5).max(f64::MIN_POSITIVE), &args, side);
        let direct =
            lower.le(upper).select(by(lower, Side::Lower), by(upper, Side::Upper)).max(low).min(high);
        // That loses its digits in a window that is narrow, or too far out for its mass to be a float.
        let usable = (below.min(above) * 1e-5 + 1e-280)
            .lt(mass)
            .and(self.number(f64::from(!(exact && leaf.family.is_discrete()))));
        invert(self, &Part::Leaf(leaf.clone()), side, [p, usable.select(direct, f64::NAN), low, high])
    }

    /// The quantile of a law of one column, for `p` strictly between 0 and 1.
    pub fn quantile(&self, part: &Part, p: Expr<'g>, side: Side) -> Expr<'g> {
        let quantiles = part.leaves().into_iter().map(|leaf| self.leaf_quantile(leaf, p, side, true));
        match (part, quantiles.map(|q| [q, q]).reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])) {
            (Part::Leaf(_), Some([only, _])) => only,
            // A plain mixture's quantile lies among those of its components.
            (_, bracket) => {
                let is_plain = part.mixtures().iter().all(|own| own.dips.is_empty() && !own.is_selected());
                let turn = part.half_turn().map(|half| [-half, half].map(|end| self.number(end)));
                let [low, high] = turn.or(bracket.filter(|_| is_plain)).unwrap_or(self.ends(part));
                invert(self, part, side, [p, self.number(f64::NAN), low, high])
            }
        }
    }

    /// Binds the part's columns to random values.
    pub fn draw(&mut self, part: &Part, source: &mut Source) {
        match part {
            Part::Leaf(leaf) => self.columns[leaf.column] = self.draw_leaf(leaf, source),
            Part::Gaussian(gaussian) => self.draw_gaussian(gaussian, source),
            Part::Joint(parts) => parts.iter().for_each(|part| self.draw(part, source)),
            Part::Mixture(mixture) if mixture.is_selected() => {
                // The plan for these leaves knows nothing of the mixture's own window.
                if let Source::Planned(windows) = source {
                    windows.nth(part.leaves().len() - 1);
                    return self.draw(part, &mut Source::Random);
                }
                let parts: Vec<Part> =
                    mixture.parts.iter().map(|part| part.inside(&mixture.truncation)).collect();
                self.draw_one_of(&parts, self.selected_shares(mixture), source);
            }
            Part::Mixture(mixture) => {
                self.draw_one_of(&mixture.parts, self.shares(mixture), source);
                if !mixture.dips.is_empty() {
                    self.draw_with_dips(part, self.amounts(mixture), source);
                }
            }
        }
    }

    fn draw_one_of(&mut self, parts: &[Part], shares: Vec<Expr<'g>>, source: &mut Source) {
        let (pick, columns) = (source.uniform(self.graph), parts[0].columns());
        let mut before = self.number(0.0);
        for (k, (part, share)) in parts.iter().zip(shares).enumerate() {
            let earlier = self.columns.clone();
            self.draw(part, source);
            for &column in columns.iter().filter(|_| k > 0) {
                self.columns[column] =
                    share.select(before, 2.0).lt(pick).select(self.columns[column], earlier[column]);
            }
            before = before + share;
        }
    }

    /// No component can be picked with a negative chance. So if one of the `amounts` is negative, this draws
    /// a lone column again, by inverting its tail. Several columns have no tail, and are NaN.
    fn draw_with_dips(&mut self, part: &Part, amounts: Vec<Expr<'g>>, source: &mut Source) {
        let has_dip = amounts.into_iter().fold(self.number(0.0), Expr::min).lt(0.0);
        for column in part.columns() {
            let (level, picked) =
                (source.uniform(self.graph), has_dip.select(f64::NAN, self.columns[column]));
            let [low, high] = self.ends(part);
            self.columns[column] = match part.columns().len() {
                1 => invert(self, part, Side::Lower, [level, picked, low, high]),
                _ => picked,
            };
        }
    }

    fn clamped(&self, leaf: &Leaf, x: Expr<'g>) -> Expr<'g> {
        let [low, high] = self.leaf_ends(leaf);
        x.max(low).min(high)
    }

    /// A value of the leaf from a uniform number.
    pub(crate) fn inverted(&self, leaf: &Leaf, u: Expr<'g>, truncation: Inversion) -> Expr<'g> {
        let Inversion::Within(side) = truncation else {
            return self.leaf_quantile(leaf, u, Side::Lower, false);
        };
        let [below, mass, above] = self.truncation_shares(leaf);
        let level = u * mass + if side == Side::Lower { below } else { above };
        self.clamped(
            leaf,
            leaf.family.quantile(level.min(1.0 - f64::EPSILON / 2.0), &self.args(&leaf.args), side),
        )
    }

    fn draw_leaf(&self, leaf: &Leaf, source: &mut Source) -> Expr<'g> {
        let (args, is_whole) = (self.args(&leaf.args), leaf.truncation == [None, None]);
        let truncation = if let Source::Planned(windows) = source { windows.next() } else { None };
        let truncation = truncation.unwrap_or(Inversion::Anywhere);
        let is_direct = !matches!(leaf.family, Shape::Density(_)) && !matches!(source, Source::Normals(_));
        match truncation {
            _ if is_direct && is_whole => leaf.family.draw(&args),
            Inversion::Whole if is_direct => self.clamped(leaf, leaf.family.draw(&args)),
            _ if is_whole && leaf.family.name() == Normal.name() => {
                source.normal(self.graph) * args[1] + args[0]
            }
            _ => self.draw_by_inversion(leaf, truncation, source),
        }
    }
}
