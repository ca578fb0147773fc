//! Running the subject one instruction at a time: with ptrace on x86-64, and in QEMU for AArch64.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::ptrace;
use nix::sys::signal::{Signal, raise};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::SUBJECT;

/// The CPU before one instruction.
pub(crate) struct Step {
    pub(crate) counter: u64,
    pub(crate) registers: Vec<u64>,
}

pub(crate) struct Architecture {
    pub(crate) objdump: &'static str,
    /// What encloses an address in the disassembly.
    pub(crate) brackets: [char; 2],
    /// The place in [`Step::registers`] of a part of an address, if it is a register.
    pub(crate) register: fn(&str) -> Option<usize>,
    /// Runs the subject, and returns its steps and its output.
    pub(crate) trace: fn(&Path) -> (Vec<Step>, String),
}

pub(crate) const X86_64: Architecture = Architecture {
    objdump: "objdump",
    brackets: ['(', ')'],
    register: x86_register,
    trace: native,
};

pub(crate) const AARCH64: Architecture = Architecture {
    objdump: "aarch64-linux-gnu-objdump",
    brackets: ['[', ']'],
    register: arm_register,
    trace: emulated,
};

const X86_REGISTERS: [&str; 16] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

fn x86_register(part: &str) -> Option<usize> {
    let name = part.strip_prefix('%').filter(|&name| name != "rip")?;
    let place = X86_REGISTERS.iter().position(|&known| known == name);
    // A gather or a scatter would end here, since vector registers are not recorded.
    Some(place.unwrap_or_else(|| panic!("an address is formed from {name}")))
}

fn arm_register(part: &str) -> Option<usize> {
    if part == "sp" {
        return Some(31);
    }
    part.strip_prefix(['x', 'w'])?.parse().ok()
}

/// Called by the subject, so that its start-up need not be stepped through.
pub(crate) fn wait_for_tracer() {
    ptrace::traceme().expect("leave to be traced");
    raise(Signal::SIGSTOP).unwrap();
}

#[allow(clippy::zombie_processes, reason = "`waitpid` reaps it")]
fn native(program: &Path) -> (Vec<Step>, String) {
    let subject = Command::new(program).arg(SUBJECT).stdout(Stdio::piped()).spawn().unwrap();
    let pid = Pid::from_raw(subject.id() as i32);
    let mut steps = Vec::new();
    loop {
        match waitpid(pid, None).unwrap() {
            WaitStatus::Stopped(_, Signal::SIGSTOP | Signal::SIGTRAP) => {}
            WaitStatus::Exited(_, 0) => break,
            other => panic!("the subject ended with {other:?}"),
        }
        let r = ptrace::getregs(pid).unwrap();
        let registers = vec![
            r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15,
        ];
        steps.push(Step { counter: r.rip, registers });
        ptrace::step(pid, None).unwrap();
    }
    let mut output = String::new();
    subject.stdout.unwrap().read_to_string(&mut output).unwrap();
    (steps, output)
}

fn emulated(program: &Path) -> (Vec<Step>, String) {
    let mut qemu = Command::new("qemu-aarch64");
    // QEMU 8.1 renamed the setting.
    qemu.env("QEMU_SINGLESTEP", "1").env("QEMU_ONE_INSN_PER_TB", "1");
    qemu.args(["-L", "/usr/aarch64-linux-gnu", "-d", "cpu,nochain"]).arg(program).arg(SUBJECT);
    qemu.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut subject = qemu.spawn().expect("qemu-aarch64 must be installed");
    let mut steps: Vec<Step> = Vec::new();
    for line in BufReader::new(subject.stderr.take().unwrap()).lines() {
        // The log gives PC, and then X00 to X30 and SP in order.
        for (name, hex) in line.unwrap().split(' ').filter_map(|field| field.split_once('=')) {
            let value = || u64::from_str_radix(hex, 16).unwrap();
            if name == "PC" {
                steps.push(Step { counter: value(), registers: Vec::with_capacity(32) });
            } else if name == "SP" || name.starts_with('X') {
                steps.last_mut().unwrap().registers.push(value());
            }
        }
    }
    let output = subject.wait_with_output().unwrap();
    assert!(output.status.success(), "the subject ended with {}", output.status);
    (steps, String::from_utf8(output.stdout).unwrap())
}
