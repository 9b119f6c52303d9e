//! The meaning of a text, as an embedding model gives it.

/// One signed byte for each dimension. Only a vector's direction matters, so its scale is not kept. It is empty for a text
/// that the model cannot read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vector(pub Vec<u8>);

impl Vector {
    pub fn quantized(values: &[f32]) -> Self {
        let largest = values
            .iter()
            .map(|value| value.abs())
            .fold(f32::MIN_POSITIVE, f32::max);
        let scaled = values
            .iter()
            .map(|value| (value / largest * 127.0).round() as i8);
        Self(scaled.map(i8::cast_unsigned).collect())
    }

    /// 1 for the same meaning, and about 0 for none in common. It is 0 for vectors that cannot be compared.
    pub fn cosine(&self, other: &Self) -> f32 {
        let (mut product, mut own_square, mut other_square) = (0, 0, 0);
        for (a, b) in self.0.iter().zip(&other.0) {
            let (a, b) = (i64::from(a.cast_signed()), i64::from(b.cast_signed()));
            product += a * b;
            own_square += a * a;
            other_square += b * b;
        }
        if product == 0 || self.0.len() != other.0.len() {
            return 0.0;
        }
        product as f32 / (own_square as f32 * other_square as f32).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cosine_survives_quantizing() {
        let vector = Vector::quantized(&[0.3, -0.4, 0.0]);
        for (other, expected) in [
            (&[3.0, -4.0, 0.0][..], 1.0),
            (&[-0.03, 0.04, 0.0], -1.0),
            (&[1.0, 0.0, 0.0], 0.6),
            (&[0.0, 0.0, 0.0], 0.0),
            (&[0.3, -0.4], 0.0),
            (&[], 0.0),
        ] {
            let cosine = vector.cosine(&Vector::quantized(other));
            assert!((cosine - expected).abs() < 0.01, "{other:?}: {cosine}");
        }
    }
}
