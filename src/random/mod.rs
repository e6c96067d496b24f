//! Random numbers, eight at a time. Each lane may have its own parameters; bad ones give NaN.

mod angles;
mod counts;
mod gamma;
mod rejection;
mod stream;

pub use angles::VonMises;
pub use counts::{Binomial, Poisson, binomial, poisson};
pub use gamma::{GammaCore, gamma, gamma_boost, gamma_boosted};
pub use rejection::Rejection;
pub use stream::{Generator, Seed, Stream};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::simd::*;
    use crate::vectorized;

    #[test]
    fn lanes_keep_their_own_means_beside_bad_ones() {
        const DRAWS: u32 = 20_000;
        let means = [0.3, f64::NAN, 7.0, -1.0, 80.0, f64::INFINITY, 1e15, 1e300];
        let totals = vectorized!(simd => {
            let (mut generator, mean) = (Seed(1).stream(0).open(simd), load(simd, &means));
            let mut totals = [splat(simd, 0.0); 3];
            for _ in 0..DRAWS {
                totals[0] += gamma(&mut generator, mean) - mean;
                totals[1] += poisson(&mut generator, mean) - mean;
                totals[2] += binomial(&mut generator, (mean * 10.0).round(), splat(simd, 0.1)) - mean;
            }
            totals.map(|total| total.to_array())
        });
        for (total, mean) in totals.as_flattened().iter().zip(means.iter().cycle()) {
            // Each variance is at most the mean.
            let allowed = 5.0 * (mean / f64::from(DRAWS)).sqrt() + mean * 1e-15;
            let offset = total / f64::from(DRAWS);
            assert!(
                if allowed.is_finite() { offset.abs() < allowed } else { offset.is_nan() },
                "{mean}: {offset}"
            );
        }
    }
}
