//! Printing and parsing.

use lanecast::{Bf16, F16};

macro_rules! text_tests {
    ($module:ident, $type:ident) => {
        mod $module {
            use lanecast::$type as T;

            use crate::support::all_halves;

            fn bits(text: &str) -> u16 {
                text.parse::<T>().unwrap().to_bits()
            }

            #[test]
            fn every_value_reads_back_from_every_form() {
                for x in all_halves().map(T::from_bits) {
                    for text in
                        [format!("{x}"), format!("{x:?}"), format!("{x:e}"), format!("{x:E}")]
                    {
                        assert_eq!(
                            bits(&text),
                            if x.is_nan() { T::NAN } else { x }.to_bits(),
                            "{text}"
                        );
                    }
                }
            }

            #[test]
            fn no_shorter_decimal_reads_back() {
                for x in all_halves().map(T::from_bits).filter(|&x| x > T::ZERO && x.is_finite()) {
                    let text = format!("{x:e}");
                    let (mantissa, exponent) = text.split_once('e').unwrap();
                    let digits = mantissa.replace('.', "");
                    let exponent = exponent.parse::<i32>().unwrap() + 2 - digits.len() as i32;
                    let shorter = digits.parse::<u32>().unwrap() / 10;
                    for candidate in [shorter, shorter + 1].into_iter().filter(|_| digits.len() > 1)
                    {
                        assert_ne!(bits(&format!("{candidate}e{exponent}")), x.to_bits(), "{text}");
                    }
                }
            }

            #[test]
            fn text_beside_every_midpoint_rounds_to_its_own_side() {
                for lower in all_halves().filter(|&bits| bits <= T::MAX.to_bits()) {
                    let value = |bits| T::from_bits(bits).to_f64().min(2f64.powi(T::MAX_EXP));
                    let exact = format!("{:.140}", (value(lower) + value(lower + 1)) / 2.0);
                    let last = exact.rfind(|c| !"0.".contains(c)).unwrap();
                    let less = (exact.as_bytes()[last] - 1) as char;
                    let below =
                        format!("{}{less}{}", &exact[..last], exact[last + 1..].replace('0', "9"));
                    assert_eq!(bits(&exact), lower + lower % 2, "{exact}");
                    assert_eq!(bits(&format!("-{below}")), 0x8000 | lower, "{below}");
                    assert_eq!(bits(&format!("+00{exact}1E0")), lower + 1, "{exact}1");
                }
            }

            #[test]
            fn special_and_bad_text() {
                assert_eq!(
                    ["inf", "-Infinity", "1e999", "-1e-999"].map(bits),
                    [T::INFINITY, T::NEG_INFINITY, T::INFINITY, T::NEG_ZERO].map(T::to_bits)
                );
                assert_eq!(
                    format!("{} {} {:?} {}", T::NAN, T::NEG_INFINITY, T::NEG_ZERO, T::ZERO),
                    "NaN -inf -0.0 0"
                );
                assert_eq!(
                    "".parse::<T>().unwrap_err().to_string(),
                    "cannot parse float from empty string"
                );
                for text in [" 1", "1,5", "0x1", "1e", "-", "١"] {
                    assert_eq!(text.parse::<T>().unwrap_err().to_string(), "invalid float literal");
                }
            }
        }
    };
}
text_tests!(f16, F16);
text_tests!(bf16, Bf16);

#[test]
fn formats_honour_width_and_precision() {
    let tenth = F16::from_f32(0.1);
    assert_eq!(format!("{tenth} {tenth:?} {tenth:e} {tenth:E}"), "0.1 0.1 1e-1 1E-1");
    assert_eq!(format!("[{tenth:>6}] [{tenth:<+6}] [{tenth:06}]"), "[   0.1] [+0.1  ] [0000.1]");
    assert_eq!(format!("{tenth:.8} {tenth:9.3e} {tenth:.0?}"), "0.09997559  9.998e-2 0");
    assert_eq!(format!("{} {:e} {:?}", F16::MAX, Bf16::MAX, F16::ONE), "65500 3.39e38 1.0");
}

#[test]
fn parsing_does_not_round_twice() {
    assert_eq!("1.00048828125000000001".parse::<F16>().unwrap().to_bits(), 0x3C01);
    // As an f64 this is the midpoint's neighbour, not the midpoint.
    assert_eq!("1.0004882812500002".parse::<F16>().unwrap().to_bits(), 0x3C01);
    assert_eq!("1.0014648437499998".parse::<F16>().unwrap().to_bits(), 0x3C01);
}

#[test]
fn an_error_becomes_that_of_core() {
    for text in ["", "1x"] {
        assert_eq!(
            text.parse::<f32>().unwrap_err(),
            text.parse::<lanecast::F16>().unwrap_err().into()
        );
    }
}
