//! Who may manage a node.

use crate::transport::Peer;
use crate::unix;

/// Who, besides the node's own user and root on a Unix socket, may create and destroy faces,
/// change others' routes, choose strategies and erase cached packets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operators {
    /// These users, by their numbers, on a Unix socket.
    pub users: Vec<u32>,
    /// Every local face, which includes whoever can reach a TCP listener from a loopback address.
    pub all_local: bool,
}

impl Operators {
    /// For a local face.
    pub(super) fn include(&self, peer: Peer) -> bool {
        self.include_beside(unix::own_user(), peer)
    }

    fn include_beside(&self, own_user: u32, peer: Peer) -> bool {
        let is_named = match peer {
            Peer::Vouched => true,
            Peer::User(user) => {
                [own_user, unix::ROOT].contains(&user) || self.users.contains(&user)
            }
            Peer::Unknown => false,
        };
        is_named || self.all_local
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_own_user_and_root_are_operators_until_others_are_named() {
        let peers = [Peer::User(0), Peer::User(1000), Peer::User(1001), Peer::Unknown];
        let included = |operators: &Operators| peers.map(|it| operators.include_beside(1000, it));
        let mut operators = Operators::default();
        assert_eq!(included(&operators), [true, true, false, false]);
        operators.users.push(1001);
        assert_eq!(included(&operators), [true, true, true, false]);
        operators.all_local = true;
        assert_eq!(included(&operators), [true; 4]);
    }
}
