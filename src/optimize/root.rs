//! The zero of a rising function of one variable.

/// Where `f` crosses 0, to within `tolerance`, searched from `guess` with a first `step`. `f` may be NaN far
/// from there. `None` if no change of sign is found.
pub fn rising_root(mut f: impl FnMut(f64) -> f64, guess: f64, step: f64, tolerance: f64) -> Option<f64> {
    let mut near = (guess, f(guess));
    if near.1 == 0.0 || near.1.is_nan() {
        return (near.1 == 0.0).then_some(guess);
    }
    let (mut step, mut beyond) = (step.copysign(-near.1), None);
    for _ in 0..60 {
        let next = (near.0 + step, f(near.0 + step));
        if next.1.is_nan() {
            step *= 0.25;
        } else if next.1 * near.1 > 0.0 {
            (near, step) = (next, 2.0 * step);
        } else {
            beyond = Some(next);
            break;
        }
    }
    // The Illinois method: an end that stays put has its value halved.
    let (mut old, mut new) = (near, beyond?);
    for _ in 0..100 {
        let secant = new.0 - new.1 * (new.0 - old.0) / (new.1 - old.1);
        let is_sloped = old.1.is_finite() && new.1.is_finite();
        let x = if is_sloped { secant } else { old.0.midpoint(new.0) };
        if (x - new.0).abs() <= tolerance {
            return Some(x);
        }
        let next = (x, f(x));
        old = if next.1 * new.1 < 0.0 { new } else { (old.0, 0.5 * old.1) };
        new = next;
        if next.1.is_nan() {
            break;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_found_beside_a_wall_and_a_plateau_has_none() {
        let root = rising_root(|x| pxfm::f_log(x) + 3.0, 5.0, 1.0, 1e-14).unwrap();
        assert!((root - pxfm::f_exp(-3.0)).abs() < 1e-12);
        assert_eq!(rising_root(|x| x / x.hypot(1.0) - 2.0, 0.0, 1.0, 1e-12), None);
    }
}
