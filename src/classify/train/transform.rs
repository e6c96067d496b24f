//! The transform that makes one column most nearly normal within its classes, by maximum likelihood.

use super::table::Measurement;
use crate::math::linalg::dot;
use crate::math::moments::{extremes, median};
use crate::model::Asinh;

/// The rows of all the classes that choose a transform, and the fewest of each class.
const ROWS: [usize; 2] = [512, 32];
/// What a transform must add to log L to be worth its two numbers.
const LEAST_GAIN: f64 = 3.0;
/// The share of each class's variance that is the pooled one, which a constant class needs.
const POOLING: f64 = 0.1;
/// In standard deviations: the scales of a centre at one end of the values, and of one in their middle;
/// and how far beyond an end lie the centres of plain logarithms.
const END_SCALES: [f64; 5] = [3.0, 1.0, 0.3, 0.1, 0.03];
const MIDDLE_SCALES: [f64; 2] = [1.0, 0.3];
const SHIFTS: [f64; 3] = [0.3, 1.0, 3.0];
/// In usual distances from the median: the most that a standard deviation is believed to be, since one slip of
/// the pen makes it anything; and how far out a value is wild.
const WIDEST: f64 = 4.5;
const WILD: f64 = 15.0;

fn sum_of_squares(mut values: Vec<f64>) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter_mut().for_each(|x| *x -= mean);
    dot(&values, &values)
}

/// The median distance of the values from their own class's median, among those that are not on it.
fn usual_distance(classes: &[Vec<f64>]) -> f64 {
    let distances = classes.iter().flat_map(|values| {
        let middle = median(values);
        values.iter().map(move |x| (x - middle).abs())
    });
    let distances: Vec<f64> = distances.filter(|&distance| distance > 0.0).collect();
    if distances.is_empty() { 0.0 } else { median(&distances) }
}

/// The pooled variance and the log-likelihood, less a constant, of a normal for each class.
fn normal_fit(classes: &[Vec<f64>], transform: Option<Asinh>) -> (f64, f64) {
    let apply = |values: &Vec<f64>| transform.map_or_else(|| values.clone(), |own| own.apply_all(values));
    let squares: Vec<f64> = classes.iter().map(apply).map(sum_of_squares).collect();
    let pooled = squares.iter().sum::<f64>() / classes.iter().map(Vec::len).sum::<usize>() as f64;
    let loglik = |(values, squares): (&Vec<f64>, &f64)| {
        let variance = (1.0 - POOLING) * squares / values.len() as f64 + POOLING * pooled;
        transform.map_or(0.0, |own| own.log_jacobian(values))
            - 0.5 * values.len() as f64 * pxfm::f_log(variance)
    };
    (pooled, classes.iter().zip(&squares).map(loglik).sum())
}

/// `classes` are the column's values in each, in a random order. `None` leaves the column as it is.
pub(super) fn choose(column: &Measurement, classes: &[&[f64]]) -> Option<Asinh> {
    // No transform changes the shape of two values.
    if column.resolution >= column.range[1] - column.range[0] {
        return None;
    }
    let known =
        classes.iter().map(|values| values.iter().copied().filter(|x| !x.is_nan()).collect::<Vec<_>>());
    let each = (ROWS[0] / classes.len()).max(ROWS[1]);
    let (mut some, ranges): (Vec<Vec<f64>>, Vec<[f64; 2]>) = known
        .filter(|own| !own.is_empty())
        .map(|own| (own[..each.min(own.len())].to_vec(), extremes(&own)))
        .unzip();
    let usual = Some(usual_distance(&some)).filter(|&usual| usual > 0.0)?;
    // One wild value can spoil a variance, so it is heard even if it was not drawn.
    for (values, range) in some.iter_mut().zip(&ranges) {
        let middle = median(values);
        let unheard =
            range.iter().filter(|&end| (end - middle).abs() > WILD * usual && !values.contains(end));
        values.extend(unheard.copied().collect::<Vec<_>>());
    }
    let ((variance, plain), [low, high]) = (normal_fit(&some, None), extremes(ranges.as_flattened()));
    let (deviation, middle) = (variance.sqrt().min(WIDEST * usual), median(&some.concat()));
    let ends = [(low, -1.0), (high, 1.0)].into_iter().flat_map(|(end, side)| {
        END_SCALES
            .map(|scale| (end, scale))
            .into_iter()
            .chain(SHIFTS.map(|by| (end + side * by * deviation, 0.1)))
    });
    let candidates = ends.chain(MIDDLE_SCALES.map(|scale| (middle, scale)));
    let transforms = candidates
        .map(|(centre, scale)| Asinh::from([centre, scale * deviation, low, high]))
        .filter(|own| own.check().is_ok());
    let gains = transforms.map(|own| (own, normal_fit(&some, Some(own)).1 - plain));
    let worthy = gains.filter(|&(_, gain)| gain > LEAST_GAIN && gain.is_finite());
    worthy.max_by(|a, b| a.1.total_cmp(&b.1)).map(|best| best.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::special::normal_quantile;

    #[test]
    fn straightens_a_lognormal_and_leaves_a_normal_alone() {
        let normal: Vec<f64> = (0..400).map(|k| normal_quantile((f64::from(k) + 0.5) / 400.0)).collect();
        let skewed: Vec<f64> = normal.iter().map(|z| z.exp()).collect();
        let column = Measurement { name: String::new(), range: [-4.0, 30.0], resolution: 0.01 };
        assert!(choose(&column, &[&normal]).is_none());
        let straightened = choose(&column, &[&skewed]).unwrap().apply_all(&skewed);
        let correlation =
            dot(&straightened, &normal) / (sum_of_squares(straightened) * dot(&normal, &normal)).sqrt();
        assert!(correlation > 0.995);
    }
}
