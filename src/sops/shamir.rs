//! Joins the shares of a data key that was split among key groups.

/// Multiplication in the field of AES.
fn multiply(mut a: u8, b: u8) -> u8 {
    (0..8).fold(0, |product, bit| {
        let term = a * (b >> bit & 1);
        a = (a << 1) ^ (0x1b * (a >> 7));
        product ^ term
    })
}

fn invert(a: u8) -> u8 {
    (0..254).fold(1, |power, _| multiply(power, a))
}

/// A share is a polynomial's value for each byte of the key, then the point where it was taken.
pub fn combine(shares: &[Vec<u8>]) -> Option<Vec<u8>> {
    let shares: Vec<_> = shares.iter().map(|share| share.split_last()).collect::<Option<_>>()?;
    let mut key = vec![0; shares.first()?.1.len()];
    for &(x, values) in &shares {
        let others = shares.iter().map(|(other, _)| **other).filter(|other| other != x);
        let weight =
            others.fold(1, |weight, other| multiply(weight, multiply(other, invert(other ^ x))));
        key.iter_mut().zip(values).for_each(|(byte, value)| *byte ^= multiply(*value, weight));
    }
    Some(key)
}
