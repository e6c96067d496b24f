//! Why a likelihood may have several maxima. Fits, batches and profiles all ask here, each for its own ends.

use smallvec::SmallVec;

use crate::family::Domain;
use crate::model::{Leaf, Model, Part};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Mixture,
    /// A parameter of one of its components has no start.
    UnstartedComponent,
    /// A yield may be negative.
    Dip,
    /// An argument or a shape is not linear in the parameters.
    Curve,
    /// The same, and some parameter has no start.
    UnstartedCurve,
    /// An expression or a shape has a kink that a parameter moves.
    Kink,
    /// A shape of the user's, of which nothing is known.
    Density,
    /// Beyond the limits, a location or a scale may stop mattering.
    Truncation,
    HeavyTails,
    /// One of [`Model::searched_params`].
    FreeShape,
    /// One of [`Model::rugged_locations`].
    RuggedLocation,
    /// One of [`Model::variance_components`].
    VarianceComponent,
    /// A free parameter may move an end of a support onto a row.
    MovingEnd,
}

/// What a model's formulas tell of its maxima, once it is known which parameters have starts.
pub struct Structure {
    pub multimodal: SmallVec<[Reason; 16]>,
    /// The free parameters that sit at a corner or an edge of a density.
    pub nonsmooth: Vec<usize>,
}

impl Structure {
    /// The `known` parameters are those that are `held` or have a start.
    pub fn new(model: &Model, known: &[bool], held: &[bool]) -> Self {
        let (leaves, mixtures, is_curve) = (model.root.leaves(), model.root.mixtures(), model.is_nonlinear());
        let any_leaf = |test: fn(&Leaf) -> bool| leaves.iter().any(|leaf| test(leaf));
        let reasons = [
            (Reason::Mixture, !mixtures.is_empty()),
            (Reason::UnstartedComponent, model.component_params().into_iter().any(|i| !known[i])),
            (Reason::Dip, mixtures.iter().any(|mixture| !mixture.dips.is_empty())),
            (Reason::Curve, is_curve),
            (Reason::UnstartedCurve, is_curve && known.contains(&false)),
            (Reason::Kink, model.has_kinks()),
            (Reason::Density, any_leaf(|leaf| leaf.family.density().is_some())),
            (Reason::Truncation, any_leaf(|leaf| leaf.truncation != [None, None])),
            (Reason::HeavyTails, any_leaf(|leaf| leaf.family.heavy_tails().is_some())),
            (Reason::FreeShape, model.searched_params(known).next().is_some()),
            (Reason::RuggedLocation, !model.rugged_locations(known).is_empty()),
            (Reason::VarianceComponent, !model.variance_components(known).is_empty()),
            (Reason::MovingEnd, !model.moving_end_params(held).is_empty()),
        ];
        let multimodal = reasons.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect();
        Self { multimodal, nonsmooth: model.nonsmooth_params(held) }
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.multimodal.contains(&reason)
    }

    /// Whether every fit tries several starts, whatever the first one leads to.
    pub fn needs_search(&self) -> bool {
        use Reason::*;
        self.has_any(&[UnstartedComponent, UnstartedCurve, RuggedLocation, VarianceComponent])
    }

    /// Whether a start from another data set, or from the truth, may lead to a lesser maximum.
    pub fn depends_on_start(&self) -> bool {
        use Reason::*;
        self.has_any(&[Mixture, Curve, HeavyTails, FreeShape, VarianceComponent])
    }

    /// Whether a profile, far from the maximum, may meet another valley or a plateau.
    pub fn has_rugged_profiles(&self) -> bool {
        use Reason::*;
        self.has_any(&[Mixture, Curve, HeavyTails, FreeShape, Density, Truncation, MovingEnd])
    }

    fn has_any(&self, reasons: &[Reason]) -> bool {
        reasons.iter().any(|&reason| self.has(reason))
    }
}

impl Model {
    /// The leaves whose log-densities add to the rest, unlike a mixture's.
    pub fn lone_leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.root
            .factors()
            .iter()
            .filter_map(|part| if let Part::Leaf(leaf) = part { Some(leaf) } else { None })
    }

    /// The columns whose family's searched argument is a parameter that is not `known`, each with that parameter.
    pub fn searched_params(&self, known: &[bool]) -> impl Iterator<Item = (&Leaf, usize)> {
        self.lone_leaves().filter_map(move |leaf| {
            leaf.args[leaf.family.searched_argument()?].as_param().filter(|&i| !known[i]).map(|i| (leaf, i))
        })
    }

    /// The parameters of families with a moving end that are not `held`.
    pub fn moving_end_params(&self, held: &[bool]) -> Vec<usize> {
        let moving = self.root.leaves().into_iter().filter(|leaf| leaf.family.has_moving_end());
        moving.flat_map(|leaf| &leaf.args).flat_map(|arg| arg.params()).filter(|&i| !held[i]).collect()
    }

    /// The unknown locations of heavy tails whose scale is given, and of truncated corners, each with its
    /// column. Their likelihood may peak at any cluster of values.
    pub fn rugged_locations(&self, known: &[bool]) -> Vec<(usize, usize)> {
        let of = |leaf: &Leaf| {
            let location = match leaf.family.heavy_tails() {
                Some(tails) => leaf.args[tails.scale].params().all(|i| known[i]).then_some(tails.location),
                None => leaf.family.corner().filter(|_| leaf.truncation != [None, None]),
            };
            leaf.args[location?].as_param().filter(|&i| !known[i]).map(|i| (i, leaf.column))
        };
        self.lone_leaves().filter_map(of).collect()
    }

    /// The unknown parameters with a bound that add to a scale which differs by row, as the variance between
    /// studies does. Rows of each precision then favour a value of their own.
    pub fn variance_components(&self, known: &[bool]) -> Vec<usize> {
        let mut found = Vec::new();
        let has_location =
            |leaf: &&Leaf| leaf.family.arguments().iter().any(|own| own.domain == Domain::Real);
        for leaf in self.root.leaves().into_iter().filter(has_location) {
            let args = leaf.args.iter().zip(leaf.family.arguments());
            let scales = args
                .filter(|(arg, argument)| argument.domain == Domain::Positive && arg.columns().count() > 0);
            found.extend(scales.flat_map(|(arg, _)| arg.params()));
        }
        found.retain(|&i| !known[i] && !self.bounds_of(i).is_empty());
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The bounds that a parameter can lie on, each with the way inward.
    pub fn bounds_of(&self, i: usize) -> Vec<(f64, f64)> {
        let parameter = &self.parameters[i];
        let is_reached = |&(end, _): &(f64, f64)| end.is_finite() && parameter.transform.can_start(end);
        [(parameter.lower, 1.0), (parameter.upper, -1.0)].into_iter().filter(is_reached).collect()
    }
}
