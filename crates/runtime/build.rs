fn main() {
    // `include_dir!` does not notice a file that was added.
    println!("cargo::rerun-if-changed=builtin");
}
