//! The discrete Fourier transform.

use std::f64::consts::PI;

/// A real and an imaginary part.
pub type Complex = [f64; 2];

/// Replaces `x`, whose length is a power of two from 2 on, by the sums of `x[j] exp(-2πi jk / n)`.
pub fn transform(x: &mut [Complex]) {
    let (n, bits) = (x.len(), x.len().ilog2());
    for j in 0..n {
        let reversed = j.reverse_bits() >> (usize::BITS - bits);
        if j < reversed {
            x.swap(j, reversed);
        }
    }
    let turns = turns(n / 2);
    for half in (0..bits).map(|level| 1 << level) {
        for block in x.chunks_exact_mut(2 * half) {
            let (evens, odds) = block.split_at_mut(half);
            for ((even, odd), &turn) in evens.iter_mut().zip(odds).zip(turns.iter().step_by(n / 2 / half)) {
                let [re, im] = times(*odd, turn);
                (*even, *odd) = ([even[0] + re, even[1] + im], [even[0] - re, even[1] - im]);
            }
        }
    }
}

fn times(a: Complex, b: Complex) -> Complex {
    [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
}

/// `exp(-πi k / count)` for each `k` below `count`, by doubling, which needs few sines.
fn turns(count: usize) -> Vec<Complex> {
    let mut turns = vec![[1.0, 0.0]];
    while turns.len() < count {
        let (sin, cos) = pxfm::f_sincos(-PI * turns.len() as f64 / count as f64);
        (0..turns.len()).for_each(|k| turns.push(times(turns[k], [cos, sin])));
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_equals_the_sums() {
        let x: Vec<Complex> = (0..32).map(|j| [f64::from(j * j % 7), f64::from(j % 3)]).collect();
        let mut found = x.clone();
        transform(&mut found);
        for (k, found) in found.iter().enumerate() {
            let terms = x.iter().enumerate().map(|(j, &x)| {
                let (sin, cos) = (-PI * (j * k) as f64 / 16.0).sin_cos();
                times(x, [cos, sin])
            });
            let sum = terms.fold([0.0; 2], |sum, term| [sum[0] + term[0], sum[1] + term[1]]);
            assert!((sum[0] - found[0]).hypot(sum[1] - found[1]) < 1e-11);
        }
    }
}
