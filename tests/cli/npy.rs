use crate::support::{Scratch, halves, npy, npy_with_header, singles};

fn result(command: &str, flags: &str, input: Vec<u8>) -> Vec<u8> {
    let scratch = Scratch::with("in.NPY", input);
    scratch.succeeds(format!("{command} in.NPY out.npy {flags}").trim());
    scratch.read("out.npy")
}

#[test]
fn shape_and_order_are_kept() {
    for (order, shape, count) in
        [("False", "()", 1), ("False", "(3,)", 3), ("True", "(2, 3)", 6), ("False", "(0, 5)", 0)]
    {
        let input = npy("'<f4'", order, shape, &singles(&vec![1.0; count]));
        assert_eq!(
            result("convert", "--to f16", input),
            npy("'<f2'", order, shape, &halves(&vec![0x3C00; count]))
        );
    }
}

#[test]
fn every_version_and_spelling_is_read() {
    let want = npy("'<f8'", "False", "(1,)", &2f64.to_le_bytes());
    for (version, header) in [
        (1, "{'descr': '>f4', 'fortran_order': False, 'shape': (1L,), }\n"),
        (
            2,
            &format!(
                "{{'descr': '>f4', 'fortran_order': False, 'shape': (1,)}}{}\n",
                " ".repeat(70_000)
            ),
        ),
        (3, r#"{"shape":(1,),"fortran_order":False,"descr":">f4"}"#),
    ] {
        assert_eq!(
            result("convert", "--to f64", npy_with_header(version, header, &2f32.to_be_bytes())),
            want
        );
    }
}

#[test]
fn bf16_is_two_opaque_bytes() {
    let (single, brain) = (
        npy("'<f4'", "False", "(1,)", &singles(&[1.0])),
        npy("'<V2'", "False", "(1,)", &[0x80, 0x3F]),
    );
    assert_eq!(result("convert", "--to bf16", single.clone()), brain);
    assert_eq!(result("convert", "--to f32 --from bf16", brain.clone()), single);
    assert_eq!(
        result("convert", "--to f32 --from bf16", npy("'|V2'", "False", "(1,)", &[0x80, 0x3F])),
        single
    );
    assert_eq!(
        result("convert", "--to f32 --from bf16", npy("'>V2'", "False", "(1,)", &[0x3F, 0x80])),
        single
    );
    assert_eq!(
        result("convert", "--to f16 --output-endian big", single),
        npy("'>f2'", "False", "(1,)", &[0x3C, 0])
    );
    Scratch::with("in.npy", brain).fails("convert in.npy out.npy --to f32", 1, "--from bf16");
}

#[test]
fn swap_flips_the_data_and_the_header() {
    let data = [1, 2, 3, 4, 5, 6, 7, 8];
    for (before, after, shape, swapped) in [
        ("'<i2'", "'>i2'", "(4,)", [2, 1, 4, 3, 6, 5, 8, 7]),
        ("'>f8'", "'<f8'", "()", [8, 7, 6, 5, 4, 3, 2, 1]),
        ("'<c8'", "'>c8'", "(1,)", [4, 3, 2, 1, 8, 7, 6, 5]),
        ("'<U2'", "'>U2'", "(1,)", [4, 3, 2, 1, 8, 7, 6, 5]),
        ("'<M8[ns]'", "'>M8[ns]'", "(1,)", [8, 7, 6, 5, 4, 3, 2, 1]),
        ("'<m8[10ms]'", "'>m8[10ms]'", "(1,)", [8, 7, 6, 5, 4, 3, 2, 1]),
        ("'>m8'", "'<m8'", "(1,)", [8, 7, 6, 5, 4, 3, 2, 1]),
        ("'|u1'", "'|u1'", "(8,)", data),
        ("'|S4'", "'|S4'", "(2,)", data),
    ] {
        assert_eq!(
            result("swap", "", npy(before, "True", shape, &data)),
            npy(after, "True", shape, &swapped),
            "{before}"
        );
    }
}

#[test]
fn a_structured_array_is_swapped_by_field_and_keeps_its_names() {
    let header = |[a, b]: [char; 2]| {
        format!(
            "{{'descr': [('<f4 é', '{a}f8'), (('it\\'s', \"t\"), [('z', '{b}c8'), ('s', '|S2')], (2, 1)), \
             ('', '|V3'), ('none', '{a}i4', (0,)), ((b't', 'u'), ('{b}U1', (1,)), (1,))], 'fortran_order': False, 'shape': (9000,), }}\n"
        )
    };
    let data = Vec::from_iter((0..35 * 9000).map(|at| (at % 251) as u8));
    let (mut want, mut at) = (data.clone(), 0);
    for width in [8, 4, 4, 1, 1, 4, 4, 1, 1, 1, 1, 1, 4].repeat(9000) {
        want[at..at + width].reverse();
        at += width;
    }
    let [before, after] = [['>', '<'], ['<', '>']].map(header);
    assert!(
        result("swap", "", npy_with_header(3, &before, &data)) == npy_with_header(3, &after, &want)
    );
}

#[test]
fn other_arrays_and_contradicting_flags_are_refused() {
    for (descr, command, cause) in [
        ("'|O'", "swap", "object array"),
        ("'|O'", "convert --to f16", "object array"),
        ("[('x', '<f4'), ('y', [('z', '<f4')])]", "convert --to f16", "structured array"),
        ("[('x', '<f8')]", "swap --width 8", "--width does not go"),
        ("[('x', '<f4'), ('y', '|O')]", "swap", "object array"),
        ("[('x', 'f8')]", "swap", "has no byte order"),
        ("[('x', '<f8', (1, 'a'))]", "swap", "not a list of fields"),
        ("[('x', '<f8'", "swap", "not a list of fields"),
        ("[('x', '<f8', (4294967296, 4294967296))]", "swap", "more than 1048576 bytes"),
        (&"[('x', ".repeat(5000), "swap", "nested more than 32 deep"),
        ("'<i8'", "convert --to f16", "'<i8' is not f64"),
        ("'<c8'", "convert --to f16", "'<c8' is not f64"),
        ("'|V8'", "swap", "no byte order"),
        ("'<f8'", "convert --to f16 --from f32", "--from says f32"),
        ("'<f8'", "convert --to f16 --input-endian big", "contradicts"),
        ("'<f8'", "swap --width 4", "--width says 4"),
    ] {
        Scratch::with("in.npy", npy(descr, "False", "(1,)", &[0; 8])).fails(
            &format!("{command} in.npy out.npy"),
            1,
            cause,
        );
    }
}

#[test]
#[cfg(target_endian = "little")]
fn types_are_read_as_numpy_reads_them() {
    let want = npy("'<f2'", "False", "(1,)", &halves(&[0x3C00]));
    for (descrs, one) in [
        ("=f4 f4 |f4 <f f float32 single", &1f32.to_le_bytes()[..]),
        (">f", &1f32.to_be_bytes()),
        ("<d =f8 float64 double float", &1f64.to_le_bytes()),
        ("e <e half", &[0, 0x3C]),
    ] {
        for descr in descrs.split(' ') {
            let input = npy(&format!("'{descr}'"), "False", "(1,)", one);
            assert_eq!(result("convert", "--to f16", input), want, "{descr}");
        }
    }
    for (before, after) in [("'=i2'", "'>i2'"), ("'H'", "'>u2'"), ("'>h'", "'<i2'")] {
        let swapped = result("swap", "", npy(before, "False", "(1,)", &[1, 2]));
        assert_eq!(swapped, npy(after, "False", "(1,)", &[2, 1]));
    }
}
