//! Ends a judging program, and all that it started.

use std::process::Stdio;

use tokio::process::{Child, Command};

/// Is killed when dropped, and when this process ends in any way.
#[derive(Debug)]
pub(super) struct ProcessGroup {
    #[cfg_attr(not(unix), expect(dead_code))]
    leader: Option<i32>,
    _guard: Option<Child>,
}

impl ProcessGroup {
    pub fn led_by(id: Option<u32>) -> Self {
        let leader = id.and_then(|id| i32::try_from(id).ok());
        Self { leader, _guard: leader.and_then(guard) }
    }
}

/// A signal that ends this process drops nothing, and Ctrl-C reaches no other group. So a shell in the group waits on a
/// pipe that only this process holds, and kills the group when that closes.
fn guard(leader: i32) -> Option<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"read -r line; kill -s KILL -- "-$0""#, &leader.to_string()]).env_clear();
    #[cfg(unix)]
    command.process_group(leader);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().ok()
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.leader {
            #[expect(unsafe_code)]
            // SAFETY: `killpg` takes two integers and touches no memory.
            unsafe {
                libc::killpg(leader, libc::SIGKILL);
            }
        }
    }
}
