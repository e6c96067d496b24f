//! Means of simulated figures, sharpened by control variates: other figures whose means are known to be 0.

use crate::math::dense::add_scaled;
use crate::math::linalg::dot;

/// The controls, centred and made orthonormal, each with the sample mean that centring took off it.
#[derive(Default)]
pub struct ControlVariates(Vec<(Vec<f64>, f64)>);

fn centre(values: &mut [f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter_mut().for_each(|value| *value -= mean);
    mean
}

impl ControlVariates {
    /// Takes the controls out of centred `values`, and gives how much of their mean those account for.
    fn reduce(&self, values: &mut [f64]) -> f64 {
        let mut explained = 0.0;
        for (control, mean) in &self.0 {
            let slope = dot(control, values);
            add_scaled(values, -slope, control);
            explained += slope * mean;
        }
        explained
    }

    /// Adds a control, unless it is not finite or the others span it.
    pub fn add(&mut self, mut values: Vec<f64>) {
        let whole = dot(&values, &values).sqrt();
        let mean = centre(&mut values) - self.reduce(&mut values);
        let length = dot(&values, &values).sqrt();
        if length > 1e-6 * whole {
            self.0.push((values.into_iter().map(|value| value / length).collect(), mean / length));
        }
    }

    /// The mean of a figure, and its standard error.
    pub fn mean(&self, mut values: Vec<f64>) -> (f64, f64) {
        let mean = centre(&mut values) - self.reduce(&mut values);
        let count = values.len() as f64;
        (mean, (dot(&values, &values) / (count - 1.0 - self.0.len() as f64) / count).sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_controls_span_has_no_error() {
        let (a, b) = ([0.3, -1.0, 2.0, 0.7, 1.1], [1.0, 0.5, -0.2, 0.9, 3.0]);
        let mut controls = ControlVariates::default();
        [a, b, a, [f64::NAN; 5]].into_iter().for_each(|control| controls.add(control.into()));
        let (mean, error) = controls.mean((0..5).map(|i| 4.0 + 2.0 * a[i] - b[i]).collect());
        assert!((mean - 4.0).abs() < 1e-12 && error < 1e-12);
    }
}
