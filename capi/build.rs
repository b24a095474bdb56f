//! Gives the shared library a versioned name, so that a program does not record the path that it was
//! linked from. The ABI only grows, so the number never changes.

use std::env;

fn main() {
    let (flag, name, built) = match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => ("-install_name,@rpath/", "liblanecast.0.dylib", "liblanecast.dylib"),
        Ok("linux" | "freebsd") => ("-soname,", "liblanecast.so.0", "liblanecast.so"),
        // An app can hold only libraries whose names end in `.so`.
        Ok("android") => ("-soname,", "liblanecast.so", "liblanecast.so"),
        _ => return,
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,{flag}{name}");

    // A program that is linked in cargo's folder looks for that name there too.
    #[cfg(unix)]
    if let Some(out) = env::var_os("OUT_DIR").filter(|_| name != built)
        && let Some(folder) = std::path::Path::new(&out).ancestors().nth(3)
    {
        // It fails if an earlier build has made the link.
        _ = std::os::unix::fs::symlink(built, folder.join(name));
    }
    #[cfg(not(unix))]
    let _ = built;
}
