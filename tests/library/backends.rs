use std::io::Write;

use lanecast::{Backend, ErrorKind};

const NAMES: [&str; 8] =
    ["scalar", "portable", "sse4", "avx2", "avx512", "avx512bf16", "neon", "neonbf16"];

fn available() -> Vec<&'static str> {
    Backend::available().map(Backend::name).collect()
}

#[test]
fn the_expected_backends_are_tested() {
    let tested = available();
    let skipped: Vec<_> = NAMES.into_iter().filter(|name| !tested.contains(name)).collect();
    // Past the test runner's capture, so that a passing run says it too.
    writeln!(std::io::stderr(), "backends tested: {tested:?}; NOT tested here: {skipped:?}")
        .unwrap();

    if let Ok(expected) = std::env::var("LANECAST_EXPECT_BACKENDS") {
        assert_eq!(tested, expected.split([' ', ',']).collect::<Vec<_>>());
        #[cfg(not(feature = "__tuning"))]
        panic!("the tests of the tuning are left out");
    }
    let vector = cfg!(all(feature = "simd", not(feature = "force-scalar")));
    assert_eq!(tested.get(1), vector.then_some(&"portable"));
}

#[test]
fn scalar_comes_first_and_the_best_last() {
    assert_eq!(Backend::available().next(), Some(Backend::SCALAR));
    assert_eq!(Backend::available().last(), Some(Backend::best()));
    assert!(
        available()
            .iter()
            .map(|name| NAMES.iter().position(|known| known == name).unwrap())
            .is_sorted()
    );
}

#[test]
fn a_name_parses_exactly_if_its_backend_can_run() {
    for name in NAMES {
        match name.parse::<Backend>() {
            Ok(backend) => assert!(backend.to_string() == name && available().contains(&name)),
            Err(error) => {
                assert!(
                    !available().contains(&name) && error.to_string().contains(name),
                    "{error}"
                );
                assert_ne!(error.kind(), ErrorKind::UnknownBackend);
            }
        }
    }
    for name in ["", "AVX2", "avx2 ", "mmx"] {
        let error = name.parse::<Backend>().unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("unknown backend; the names are: {}", NAMES.join(" "))
        );
    }
}

#[test]
#[cfg(all(x86_simd, feature = "std"))]
fn an_error_names_the_feature_that_the_cpu_lacks() {
    for (backend, feature, present) in [
        ("sse4", "sse4.1", is_x86_feature_detected!("sse4.1")),
        ("avx2", "avx2", is_x86_feature_detected!("avx2")),
        ("avx512", "avx512f", is_x86_feature_detected!("avx512f")),
        ("avx512bf16", "avx512bf16", is_x86_feature_detected!("avx512bf16")),
    ] {
        if !present {
            let error = backend.parse::<Backend>().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::MissingCpuFeature { backend, feature });
            assert!(error.to_string().contains(&format!("feature {feature},")), "{error}");
        }
    }
}
