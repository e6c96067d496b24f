//! The multivariate normal, through the Cholesky factor of its correlations.

use crate::expr::Expr;
use crate::family::{Family, Normal, Side};
use crate::math::cholesky;
use crate::math::linalg::Matrix;
use crate::math::special::HALF_LOG_TAU;
use crate::model::spec::pairs;
use crate::model::{Censoring, Gaussian, Scope, Source};

pub(crate) fn is_correlation(corr: &[f64], size: usize) -> bool {
    let mut matrix = Matrix::identity(size);
    for ((i, j), &value) in pairs(size).zip(corr) {
        matrix.set_both(i, j, value);
    }
    matrix.cholesky().is_some()
}

impl Gaussian {
    /// The pairs of columns, in the order of `corr`.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        pairs(self.columns.len())
    }
}

impl<'g> Scope<'g> {
    /// The rows of the lower triangular factor.
    pub(crate) fn cholesky(&self, gaussian: &Gaussian) -> Vec<Vec<Expr<'g>>> {
        let mut factor: Vec<_> = (0..gaussian.columns.len()).map(|i| vec![self.number(1.0); i + 1]).collect();
        for ((j, i), corr) in gaussian.pairs().zip(&gaussian.corr) {
            factor[i][j] = self.eval(corr);
        }
        cholesky::symbolic(&mut factor, Expr::sqrt);
        factor
    }

    /// Each column's residual given those before it, in units of its conditional sigma, and that sigma.
    pub fn residuals(&self, gaussian: &Gaussian) -> Vec<(Expr<'g>, Expr<'g>)> {
        let mut residuals: Vec<(Expr, Expr)> = Vec::new();
        for (i, row) in self.cholesky(gaussian).iter().enumerate() {
            let sigma = self.eval(&gaussian.sigma[i]) * row[i];
            let z = self.columns[gaussian.columns[i]].standardize(self.eval(&gaussian.mu[i]), sigma);
            residuals.push((
                residuals.iter().zip(row).fold(z, |z, (&(earlier, _), &l)| z + earlier * -(l / row[i])),
                sigma,
            ));
        }
        residuals
    }

    /// Its columns must be exact, but for the last that are present, which may be known to be below a value.
    pub(crate) fn gaussian_logpdf(&self, gaussian: &Gaussian) -> Expr<'g> {
        let standard = [0.0, 1.0].map(|x| self.number(x));
        let term = |((z, sigma), &column): ((Expr<'g>, Expr<'g>), &usize)| match self.kinds[column] {
            Censoring::Exact => (z.square() * -0.5).plus(-sigma.ln() - HALF_LOG_TAU),
            Censoring::Below => Normal.log_tail(z, &standard, Side::Lower),
            _ => standard[0],
        };
        self.graph.terms(self.residuals(gaussian).into_iter().zip(&gaussian.columns).map(term))
    }

    /// The square of the row's Mahalanobis distance from the mean.
    pub fn squared_distance(&self, gaussian: &Gaussian) -> Expr<'g> {
        self.graph.terms(self.residuals(gaussian).into_iter().map(|(z, _)| z.square())).gathered()
    }

    pub(crate) fn draw_gaussian(&mut self, gaussian: &Gaussian, source: &mut Source) {
        let normals: Vec<Expr> = gaussian.columns.iter().map(|_| source.normal(self.graph)).collect();
        for (i, row) in self.cholesky(gaussian).iter().enumerate() {
            let sigma = self.eval(&gaussian.sigma[i]);
            let spread =
                row.iter().zip(&normals).fold(self.number(0.0), |sum, (&l, &z)| sum + z * (l * sigma));
            self.columns[gaussian.columns[i]] = spread + self.eval(&gaussian.mu[i]);
        }
    }
}
