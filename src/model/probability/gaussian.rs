//! The multivariate normal, through the Cholesky factor of its correlations.
//!
//! The factor of a few columns is written out in the graph, where it has derivatives. That of more is a matrix.

use super::factored::Factored;
use crate::data::Censoring;
use crate::expr::Expr;
use crate::family::{Family, Normal, Side};
use crate::math::cholesky;
use crate::math::linalg::Matrix;
use crate::math::special::HALF_LOG_TAU;
use crate::model::spec::pairs;
use crate::model::{Asinh, Gaps, Gaussian, Model, Scope, Source};

impl Gaussian {
    /// The most columns that it may have, and the most whose factor is written out. The second derivatives by the
    /// correlations of more would take too long to write.
    pub const MAX_COLUMNS: usize = 1000;
    pub const MAX_UNROLLED: usize = 12;

    pub fn is_wide(&self) -> bool {
        self.columns.len() > Self::MAX_UNROLLED
    }

    /// What its `i`th column is normal under, unless it is so as it stands.
    pub fn transform(&self, i: usize) -> Option<Asinh> {
        self.transforms.get(i).copied().flatten()
    }

    /// The pairs of columns, in the order of `corr`.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        pairs(self.columns.len())
    }

    pub fn mean(&self, model: &Model, values: &[f64]) -> Vec<f64> {
        self.mu.iter().map(|arg| model.value(arg, values)).collect()
    }

    pub fn covariance(&self, model: &Model, values: &[f64]) -> Matrix {
        let [sigma, corr] = [&self.sigma, &self.corr]
            .map(|args| Vec::from_iter(args.iter().map(|arg| model.value(arg, values))));
        let correlations = Matrix::of_correlations(&corr);
        Matrix::from_fn(sigma.len(), |i, j| correlations[(i, j)] * (sigma[i] * sigma[j]))
    }
}

impl<'g> Scope<'g> {
    fn factored(&self, gaussian: &Gaussian) -> Factored<'g> {
        Factored::new(self.graph, &self.args(&gaussian.corr), gaussian.columns.len())
    }

    /// The rows of the lower triangular factor, written out.
    fn cholesky(&self, gaussian: &Gaussian) -> Vec<Vec<Expr<'g>>> {
        let mut factor: Vec<_> = (0..gaussian.columns.len()).map(|i| vec![self.number(1.0); i + 1]).collect();
        for ((j, i), corr) in gaussian.pairs().zip(&gaussian.corr) {
            factor[i][j] = self.eval(corr);
        }
        cholesky::symbolic(&mut factor, Expr::sqrt);
        factor
    }

    /// The least of the factor's diagonal, which is positive if the correlations are valid.
    pub(crate) fn least_pivot(&self, gaussian: &Gaussian) -> Expr<'g> {
        if gaussian.is_wide() {
            return self.factored(gaussian).least_pivot();
        }
        self.cholesky(gaussian).iter().map(|row| row[row.len() - 1]).fold(self.number(1.0), Expr::min)
    }

    /// Its `i`th column, on the scale where it is normal.
    pub fn transformed(&self, gaussian: &Gaussian, i: usize) -> Expr<'g> {
        let x = self.columns[gaussian.columns[i]];
        gaussian.transform(i).map_or(x, |own| own.apply(x))
    }

    /// What the transforms add to the log-density. A typical missing value lies at its median.
    fn log_jacobian(&self, gaussian: &Gaussian) -> Expr<'g> {
        let term = |(i, &c): (usize, &usize)| {
            let own = gaussian.transform(i).filter(|_| self.kinds[c] == Censoring::Exact)?;
            let otherwise = match self.gaps {
                Some(Gaps::Typical) => own.log_slope(own.invert(self.eval(&gaussian.mu[i]))).gathered(),
                _ => self.number(0.0),
            };
            Some(self.unless_missing(c, own.log_slope(self.columns[c]), otherwise))
        };
        self.graph.terms(gaussian.columns.iter().enumerate().filter_map(term))
    }

    /// Its `i`th column less that column's mean, in units of `sigma`. Every formula reads the columns through this.
    fn standardised(&self, gaussian: &Gaussian, i: usize, sigma: Expr<'g>) -> Expr<'g> {
        self.transformed(gaussian, i).standardize(self.eval(&gaussian.mu[i]), sigma)
    }

    fn standardised_row(&self, gaussian: &Gaussian) -> Vec<Expr<'g>> {
        gaussian
            .sigma
            .iter()
            .enumerate()
            .map(|(i, sigma)| self.standardised(gaussian, i, self.eval(sigma)))
            .collect()
    }

    /// Each column's residual given those before it, in units of its conditional sigma, and that sigma. It writes
    /// the factor out, however wide.
    pub fn residuals(&self, gaussian: &Gaussian) -> Vec<(Expr<'g>, Expr<'g>)> {
        let mut residuals: Vec<(Expr, Expr)> = Vec::new();
        for (i, row) in self.cholesky(gaussian).iter().enumerate() {
            let sigma = self.eval(&gaussian.sigma[i]) * row[i];
            let z = self.standardised(gaussian, i, sigma);
            residuals.push((
                residuals.iter().zip(row).fold(z, |z, (&(earlier, _), &l)| z + earlier * -(l / row[i])),
                sigma,
            ));
        }
        residuals
    }

    /// Of the columns that the row has: their squared distance, the log-determinant of their correlations, and
    /// their count.
    fn partial_distance(&self, gaussian: &Gaussian) -> [Expr<'g>; 3] {
        match self.standardised_row(gaussian)[..] {
            [z] => [z.equals(z).select(z.square(), 0.0), self.number(0.0), z.equals(z)],
            ref row => self.factored(gaussian).partial_distance(row),
        }
    }

    /// What each column would add to the log-density at its mean, were the columns independent.
    fn log_scales(&self, gaussian: &Gaussian) -> Vec<Expr<'g>> {
        gaussian.sigma.iter().map(|sigma| -self.eval(sigma).ln() - HALF_LOG_TAU).collect()
    }

    fn log_density_at_mean(&self, gaussian: &Gaussian) -> Expr<'g> {
        let log_determinant = if gaussian.corr.is_empty() {
            self.number(0.0)
        } else {
            self.factored(gaussian).log_determinant()
        };
        self.graph.terms(self.log_scales(gaussian)).plus(log_determinant * -0.5)
    }

    /// Its columns must be exact, but for the last that are present, which may be known to be below a value.
    pub(crate) fn gaussian_logpdf(&self, gaussian: &Gaussian) -> Expr<'g> {
        let normal = self.normal_logpdf(gaussian);
        if gaussian.transforms.is_empty() { normal } else { normal.plus(self.log_jacobian(gaussian)) }
    }

    fn normal_logpdf(&self, gaussian: &Gaussian) -> Expr<'g> {
        if self.gaps == Some(Gaps::Typical) {
            return (self.squared_distance(gaussian) * -0.5).plus(self.log_density_at_mean(gaussian));
        }
        if self.gaps.is_some() {
            let [distance, log_determinant, _] = self.partial_distance(gaussian);
            let present = self
                .log_scales(gaussian)
                .into_iter()
                .zip(&gaussian.columns)
                .map(|(log, &c)| self.unless_missing(c, log, self.number(0.0)));
            return self.graph.terms(present).plus((distance + log_determinant) * -0.5);
        }
        if gaussian.is_wide() && gaussian.columns.iter().all(|&c| self.kinds[c] == Censoring::Exact) {
            return (self.squared_distance(gaussian) * -0.5).plus(self.log_density_at_mean(gaussian));
        }
        let standard = [0.0, 1.0].map(|x| self.number(x));
        let term = |((z, sigma), &column): ((Expr<'g>, Expr<'g>), &usize)| match self.kinds[column] {
            Censoring::Exact => (z.square() * -0.5).plus(-sigma.ln() - HALF_LOG_TAU),
            Censoring::Below => Normal.log_tail(z, &standard, Side::Lower),
            _ => standard[0],
        };
        self.graph.terms(self.residuals(gaussian).into_iter().zip(&gaussian.columns).map(term))
    }

    /// The square of the row's Mahalanobis distance from the mean. For a row with gaps, it is that of a whole row
    /// which is as unusual.
    pub fn squared_distance(&self, gaussian: &Gaussian) -> Expr<'g> {
        if self.gaps.is_some() {
            let ([distance, _, count], all) =
                (self.partial_distance(gaussian), gaussian.columns.len() as f64);
            // The cube root of a chi-squared over its k degrees of freedom is nearly normal, with a variance of
            // 2 / 9k and a mean of 1 less that (Wilson and Hilferty 1931).
            let (own, whole) = (count.max(1.0).recip() * (2.0 / 9.0), 2.0 / (9.0 * all));
            let sigmas = (((distance / count.max(1.0)).ln() * (1.0 / 3.0)).exp() - 1.0 + own) / own.sqrt();
            let equivalent = (sigmas * whole.sqrt() + (1.0 - whole)).max(0.0).powi(3) * all;
            return count.equals(all).select(distance, count.select(equivalent, all));
        }
        if gaussian.is_wide() {
            return self.factored(gaussian).squared_distance(&self.standardised_row(gaussian));
        }
        self.graph.terms(self.residuals(gaussian).into_iter().map(|(z, _)| z.square())).gathered()
    }

    pub(crate) fn draw_gaussian(&mut self, gaussian: &Gaussian, source: &mut Source) {
        let normals: Vec<Expr> = gaussian.columns.iter().map(|_| source.normal(self.graph)).collect();
        let sigmas = self.args(&gaussian.sigma);
        let deviations: Vec<Expr> = if gaussian.is_wide() {
            self.factored(gaussian)
                .colour(&normals)
                .into_iter()
                .zip(sigmas)
                .map(|(z, sigma)| z * sigma)
                .collect()
        } else {
            let combine = |(row, sigma): (Vec<Expr<'g>>, Expr<'g>)| {
                row.iter().zip(&normals).fold(self.number(0.0), |sum, (&l, &z)| sum + z * (l * sigma))
            };
            self.cholesky(gaussian).into_iter().zip(sigmas).map(combine).collect()
        };
        for (i, deviation) in deviations.into_iter().enumerate() {
            let y = deviation + self.eval(&gaussian.mu[i]);
            self.columns[gaussian.columns[i]] = gaussian.transform(i).map_or(y, |own| own.invert(y));
        }
    }
}
