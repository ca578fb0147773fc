//! What the disassembly says: where the marker is, and which registers form each address.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use crate::stepper::Architecture;

pub(crate) struct Listing {
    pub(crate) marker: u64,
    instructions: HashMap<u64, String>,
    architecture: &'static Architecture,
}

impl Listing {
    pub(crate) fn of(program: &Path, architecture: &'static Architecture) -> Self {
        let mut objdump = Command::new(architecture.objdump);
        objdump.args(["--disassemble", "--demangle", "--no-show-raw-insn"]).arg(program);
        let output = objdump.output().expect("objdump must be installed");
        let address = |hex: &str| u64::from_str_radix(hex.trim(), 16).ok();
        let mut marker = None;
        let mut instructions = HashMap::new();
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            if line.ends_with("trace_marker>:") {
                marker = line.split(' ').next().and_then(address);
            } else if let Some((start, text)) = line.split_once(":\t")
                && let Some(start) = address(start)
            {
                instructions.insert(start, text.to_owned());
            }
        }
        Self { marker: marker.expect("the marker in the disassembly"), instructions, architecture }
    }

    /// Code in shared libraries has no text.
    pub(crate) fn text(&self, address: u64) -> &str {
        self.instructions.get(&address).map_or("", String::as_str)
    }

    /// The numbers of the registers from which this instruction forms an address in memory.
    pub(crate) fn address_registers(&self, address: u64) -> Vec<usize> {
        // What follows `<` is a symbol's name.
        let text = self.text(address).split('<').next().unwrap_or_default();
        if text.starts_with("lea") || text.contains("nop") {
            return Vec::new();
        }
        let [open, close] = self.architecture.brackets;
        let operands = text.split(open).skip(1).filter_map(|rest| rest.split(close).next());
        let names = operands.flat_map(|operand| operand.split(',')).map(str::trim);
        names.filter_map(self.architecture.register).collect()
    }
}
