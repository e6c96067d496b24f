//! The covariance of estimates, in a form that takes no more room than the model does.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::math::linalg::Matrix;
use crate::model::{pair_at, pair_place};
use crate::{real, refuse};

/// So few estimates have one matrix, whatever its structure.
const FEW: usize = 100;
/// The most whose matrix is ever written out. It takes 200 MB.
const MAX_DENSE: usize = 5000;

/// Its rows are zero for parameters on a bound: the others' errors hold with those fixed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Uncertainty {
    Dense {
        covariance: Matrix,
        /// A matrix whose product with its transpose is the covariance, kept where the estimates are so
        /// nearly collinear that the covariance itself has lost digits.
        root: Option<Matrix>,
    },
    Blocks(Blocks),
    Moments(OfMoments),
}

/// Groups of estimates that are independent of each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocks {
    /// Each group's parameters, and their uncertainty, which is not itself in blocks.
    blocks: Vec<(Vec<usize>, Uncertainty)>,
    /// Each parameter's block and its place in that, unless it has no error.
    places: Vec<Option<[u32; 2]>>,
}

/// That of a multivariate normal's means, if they were fitted, its sigmas and its correlations. It follows from
/// their values, and each entry is worked out when it is wanted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OfMoments {
    pub columns: usize,
    #[serde(with = "real::many")]
    pub values: Vec<f64>,
    pub rows: f64,
    /// The share that was taken off each correlation.
    pub shrinkage: f64,
}

impl OfMoments {
    fn means(&self) -> usize {
        self.values.len() - self.columns * (self.columns + 1) / 2
    }

    fn is_sound(&self) -> bool {
        let spreads = self.columns.checked_mul(self.columns.saturating_add(1)).map(|twice| twice / 2);
        spreads
            .and_then(|spreads| self.values.len().checked_sub(spreads))
            .is_some_and(|means| [0, self.columns].contains(&means))
            && self.rows > 0.0
            && (0.0..=1.0).contains(&self.shrinkage)
    }

    fn sigma(&self, column: usize) -> f64 {
        self.values[self.means() + column]
    }

    /// The correlation of two columns in the rows, before any shrinkage.
    fn correlation(&self, i: usize, j: usize) -> f64 {
        match () {
            () if i == j => 1.0,
            () if self.shrinkage == 1.0 => 0.0,
            () => {
                let place = self.means() + self.columns + pair_place(self.columns, i.min(j), i.max(j));
                (self.values[place] / (1.0 - self.shrinkage)).clamp(-1.0, 1.0)
            }
        }
    }

    /// The error of the `k`th sigma or correlation, to first order, as multiples of the mean products of
    /// pairs of standardised columns.
    fn form(&self, k: usize) -> [(f64, usize, usize); 3] {
        let Some(pair) = k.checked_sub(self.columns) else {
            return [(self.sigma(k) / 2.0, k, k), (0.0, k, k), (0.0, k, k)];
        };
        let ((i, j), kept) = (pair_at(self.columns, pair), 1.0 - self.shrinkage);
        let own = -kept * self.correlation(i, j) / 2.0;
        [(kept, i, j), (own, i, i), (own, j, j)]
    }

    fn at(&self, a: usize, b: usize) -> f64 {
        let r = |i, j| self.correlation(i, j);
        let for_one_row = match (a.max(b).checked_sub(self.means()), a.min(b).checked_sub(self.means())) {
            (None, None) => self.sigma(a) * self.sigma(b) * r(a, b),
            // The general sum would cancel near a correlation of 1.
            (Some(a), Some(b)) if a == b && a >= self.columns => {
                let (kept, i, j) = self.form(a)[0];
                (kept * (1.0 - r(i, j)) * (1.0 + r(i, j))).powi(2)
            }
            // Isserlis's theorem gives the covariance of two products.
            (Some(a), Some(b)) => {
                let (first, second) = (self.form(a), self.form(b));
                let terms = first.into_iter().flat_map(|p| second.map(|q| (p, q)));
                terms.map(|((s, i, j), (t, k, l))| s * t * (r(i, k) * r(j, l) + r(i, l) * r(j, k))).sum()
            }
            _ => 0.0,
        };
        for_one_row / self.rows
    }
}

impl Blocks {
    /// `None` unless each of `count` parameters is in one block at most, as those of a file may not be.
    pub fn new(count: usize, blocks: Vec<(Vec<usize>, Uncertainty)>) -> Option<Self> {
        let mut places = vec![None; count];
        for (block, (params, own)) in blocks.iter().enumerate() {
            if matches!(own, Uncertainty::Blocks(_)) || !own.is_for(params.len()) {
                return None;
            }
            for (place, &i) in params.iter().enumerate() {
                if places.get_mut(i)?.replace([block as u32, place as u32]).is_some() {
                    return None;
                }
            }
        }
        Some(Self { blocks, places })
    }

    pub fn all(&self) -> &[(Vec<usize>, Uncertainty)] {
        &self.blocks
    }
}

impl From<Matrix> for Uncertainty {
    fn from(covariance: Matrix) -> Self {
        Self::Dense { covariance, root: None }
    }
}

impl Uncertainty {
    /// That of `count` parameters, from that of independent groups of them. The others have no error.
    pub fn of_groups(count: usize, mut groups: Vec<(Vec<usize>, Self)>) -> Self {
        groups.retain(|(params, _)| !params.is_empty());
        if let [(params, Self::Dense { .. })] = &groups[..]
            && params.iter().copied().eq(0..count)
        {
            return groups.remove(0).1;
        }
        let flattened = groups.into_iter().flat_map(|(params, own)| match own {
            Self::Blocks(Blocks { blocks, .. }) => {
                let outer = |inner: Vec<usize>| inner.into_iter().map(|k| params[k]).collect();
                blocks.into_iter().map(|(inner, own)| (outer(inner), own)).collect()
            }
            own => vec![(params, own)],
        });
        let whole = Self::Blocks(Blocks::new(count, flattened.collect()).expect("the groups are apart"));
        if count > FEW || !whole.shrinkages().is_empty() {
            return whole;
        }
        Self::Dense {
            covariance: whole.written_out(),
            root: whole.has_root().then(|| whole.root_written_out()),
        }
    }

    /// The estimates that it is of.
    pub fn count(&self) -> usize {
        match self {
            Self::Dense { covariance, .. } => covariance.size,
            Self::Blocks(blocks) => blocks.places.len(),
            Self::Moments(moments) => moments.values.len(),
        }
    }

    /// Whether it can belong to `count` parameters, as one read from a file may not.
    pub fn is_for(&self, count: usize) -> bool {
        self.count() == count
            && match self {
                Self::Dense { covariance, root } => {
                    root.iter().chain([covariance]).all(|own| own.has_size(count))
                }
                Self::Moments(moments) => moments.is_sound(),
                Self::Blocks(Blocks { blocks, places }) => {
                    let is_at = |i: usize, [block, place]: [u32; 2]| {
                        blocks
                            .get(block as usize)
                            .is_some_and(|(params, _)| params.get(place as usize) == Some(&i))
                    };
                    blocks
                        .iter()
                        .all(|(params, own)| own.is_for(params.len()) && params.iter().all(|&i| i < count))
                        && places
                            .iter()
                            .enumerate()
                            .all(|(i, place)| place.is_none_or(|place| is_at(i, place)))
                }
            }
    }

    /// The undivided uncertainty that holds parameter `i`, and its place in that.
    fn holder(&self, i: usize) -> Option<(&Self, usize)> {
        let Self::Blocks(Blocks { blocks, places }) = self else { return Some((self, i)) };
        places[i].map(|[block, place]| (&blocks[block as usize].1, place as usize))
    }

    /// The covariance of two estimates.
    pub fn at(&self, i: usize, j: usize) -> f64 {
        match self.holder(i).zip(self.holder(j)).filter(|((a, _), (b, _))| std::ptr::eq(*a, *b)) {
            Some(((Self::Dense { covariance, .. }, i), (_, j))) => covariance[(i, j)],
            Some(((Self::Moments(moments), i), (_, j))) => moments.at(i, j),
            _ => 0.0,
        }
    }

    pub fn error(&self, i: usize) -> f64 {
        match (self.at(i, i), self.holder(i)) {
            // An error may be a float where its square is not.
            (variance, Some((Self::Dense { root: Some(root), .. }, i))) if !variance.is_normal() => {
                root[i].iter().fold(0.0, |sum, &x| pxfm::f_hypot(sum, x))
            }
            (variance, _) => variance.max(0.0).sqrt(),
        }
    }

    /// The variance of a weighted sum of the estimates. Only those with a weight are looked at.
    pub fn variance_of(&self, weights: &[f64]) -> f64 {
        match self {
            Self::Blocks(Blocks { blocks, .. }) => {
                let of = |params: &[usize]| params.iter().map(|&i| weights[i]).collect::<Vec<_>>();
                blocks.iter().map(|(params, own)| own.variance_of(&of(params))).sum()
            }
            _ => {
                let used: Vec<usize> = (0..weights.len()).filter(|&i| weights[i] != 0.0).collect();
                let row = |i: usize| used.iter().map(|&j| self.at(i, j) * weights[j]).sum::<f64>();
                used.iter().map(|&i| weights[i] * row(i)).sum()
            }
        }
    }

    /// Takes parameter `i` as fixed, on its bound.
    pub fn hold(&mut self, i: usize) {
        match self {
            Self::Dense { covariance, .. } => {
                (0..covariance.size).for_each(|j| covariance.set_both(i, j, 0.0))
            }
            Self::Blocks(Blocks { blocks, places }) => {
                places[i]
                    .into_iter()
                    .for_each(|[block, place]| blocks[block as usize].1.hold(place as usize));
            }
            // Moments that are regular lie on no bound.
            Self::Moments(_) => {}
        }
    }

    /// That of some parameters alone. It has no root.
    pub fn restricted(&self, kept: &[usize]) -> Self {
        Matrix::from_fn(kept.len(), |i, j| self.at(kept[i], kept[j])).into()
    }

    /// The share that was taken off parameter `i`, if it is a correlation that was shrunken; else 0.
    pub fn shrinkage(&self, i: usize) -> f64 {
        match self.holder(i) {
            Some((Self::Moments(moments), i)) if i >= moments.means() + moments.columns => moments.shrinkage,
            _ => 0.0,
        }
    }

    /// The shrinkage of each multivariate normal that has some.
    pub fn shrinkages(&self) -> Vec<f64> {
        match self {
            Self::Blocks(blocks) => blocks.all().iter().flat_map(|(_, own)| own.shrinkages()).collect(),
            Self::Moments(moments) if moments.shrinkage > 0.0 => vec![moments.shrinkage],
            _ => Vec::new(),
        }
    }

    /// Whether a root holds digits that the covariance has lost.
    pub fn has_root(&self) -> bool {
        match self {
            Self::Dense { root, .. } => root.is_some(),
            Self::Blocks(blocks) => blocks.all().iter().any(|(_, own)| own.has_root()),
            Self::Moments(_) => false,
        }
    }

    fn check_size(&self) -> Result<()> {
        if self.count() > MAX_DENSE {
            refuse!(
                Limit,
                "the covariance of {} estimates is too large to write out; the limit is {MAX_DENSE}. Their errors and derive need no such matrix",
                self.count()
            );
        }
        Ok(())
    }

    pub fn covariance(&self) -> Result<Matrix> {
        self.check_size().map(|()| self.written_out())
    }

    /// Columns of independent one-sigma changes in the parameters.
    pub fn root(&self) -> Result<Matrix> {
        self.check_size().map(|()| self.root_written_out())
    }

    fn written_out(&self) -> Matrix {
        match self {
            Self::Dense { covariance, .. } => covariance.clone(),
            Self::Blocks(blocks) => assembled(blocks, Self::written_out),
            Self::Moments(moments) => {
                Matrix::from_fn(self.count(), |i, j| if j <= i { moments.at(i, j) } else { 0.0 }).mirrored()
            }
        }
    }

    fn root_written_out(&self) -> Matrix {
        match self {
            Self::Dense { covariance, root } => root.clone().unwrap_or_else(|| covariance.root()),
            Self::Blocks(blocks) => assembled(blocks, Self::root_written_out),
            Self::Moments(_) => self.written_out().root(),
        }
    }
}

fn assembled(blocks: &Blocks, matrix: fn(&Uncertainty) -> Matrix) -> Matrix {
    let mut whole = Matrix::zeros(blocks.places.len());
    blocks.all().iter().for_each(|(params, own)| whole.set_block(params, &matrix(own)));
    whole
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::pairs;

    #[test]
    fn pairs_are_found_from_their_places_and_back() {
        for size in [2, 3, 14, 301] {
            for (place, (i, j)) in pairs(size).enumerate() {
                assert_eq!((pair_at(size, place), pair_place(size, i, j)), ((i, j), place));
            }
        }
    }

    #[test]
    fn two_columns_have_the_textbook_covariances() {
        let (a, b, r) = (2.0, 3.0, 0.6);
        let two = Uncertainty::Moments(OfMoments {
            columns: 2,
            values: vec![9.0, 9.0, a, b, r],
            rows: 1.0,
            shrinkage: 0.0,
        });
        let known = [
            ((0, 1), a * b * r),
            ((1, 4), 0.0),
            ((2, 2), a * a / 2.0),
            ((2, 3), a * b * r * r / 2.0),
            ((3, 4), b * r * (1.0 - r * r) / 2.0),
            ((4, 4), (1.0 - r * r) * (1.0 - r * r)),
        ];
        assert!(known.into_iter().all(|((i, j), entry)| (two.at(i, j) - entry).abs() < 1e-14));
    }

    #[test]
    fn blocks_answer_as_their_matrix_does() {
        let pair = |scale: f64| {
            Uncertainty::from(Matrix::from_fn(2, |i, j| if i == j { 2.0 * scale } else { scale }))
        };
        let count = FEW + 2;
        let whole = Uncertainty::of_groups(
            count,
            (0..FEW / 2).map(|k| (vec![k, count - 1 - k], pair(k as f64))).collect(),
        );
        let (matrix, weights) =
            (whole.covariance().unwrap(), Vec::from_iter((0..count).map(|i| (i % 3) as f64)));
        assert!(matches!(whole, Uncertainty::Blocks(_)) && whole.is_for(count));
        assert_eq!((whole.at(3, count - 4), whole.at(3, 4), whole.error(FEW / 2)), (3.0, 0.0, 0.0));
        assert_eq!(whole.variance_of(&weights), matrix.quadratic(&weights));
    }
}
