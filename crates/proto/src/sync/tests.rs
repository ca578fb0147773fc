use super::*;

const TODAY: u64 = 1_800_000_000;
const MS: Duration = Duration::from_millis(1);

fn member(number: usize) -> Member {
    Member { name: format!("/m{number}").parse().unwrap(), bootstrap_time: TODAY }
}

/// Members on one link, which loses a share of the deliveries.
struct Group {
    states: Vec<SyncState>,
    now: Instant,
    loss: f64,
    sent: usize,
    rng: fastrand::Rng,
}

impl Group {
    fn new(members: usize, loss: f64, seed: u64) -> Self {
        let (now, mut rng) = (Instant::now(), fastrand::Rng::with_seed(seed));
        let states = (0..members).map(|n| SyncState::new(now, member(n), 8000, rng.u64(..)));
        Self { states: states.collect(), now, loss, sent: 0, rng }
    }

    fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let next = (0..self.states.len()).min_by_key(|&n| self.states[n].poll_timeout());
            let sender = next.unwrap();
            self.now = self.states[sender].poll_timeout().clamp(self.now, end);
            if self.now == end {
                return;
            }
            let Some(vector) = self.states[sender].poll_transmit(self.now) else { continue };
            let vector = StateVector::decode(&vector.encode()).unwrap();
            self.sent += 1;
            for (n, state) in self.states.iter_mut().enumerate() {
                if n != sender && self.rng.f64() >= self.loss {
                    state.handle_vector(self.now, Timestamp::from_unix(TODAY), &vector);
                }
            }
        }
    }
}

#[test]
fn every_member_learns_of_each_announcement_once_despite_loss() {
    for seed in 0..20 {
        let mut group = Group::new(6, 0.3, seed);
        let (mut announced, mut learnt) = (Vec::new(), vec![Vec::new(); 6]);
        for round in 0..=40 {
            let n = group.rng.usize(..6);
            announced.push((member(n), group.states[n].announce(group.now)));
            let pause = if round == 40 { 20 * PERIOD } else { group.rng.u32(1..500) * MS };
            group.run(pause);
            for (state, learnt) in group.states.iter_mut().zip(&mut learnt) {
                while let Some(Update { member, numbers }) = state.poll_update() {
                    learnt.extend(numbers.map(|number| (member.clone(), number)));
                }
            }
        }
        announced.sort();
        for (n, mut learnt) in learnt.into_iter().enumerate() {
            learnt.sort();
            let expected = announced.iter().filter(|(by, _)| *by != member(n)).cloned();
            assert_eq!(learnt, Vec::from_iter(expected), "seed {seed}");
        }
    }
}

#[test]
fn one_member_answers_a_newcomer_and_an_idle_group_sends_one_vector_a_period() {
    let mut group = Group::new(20, 0.0, 1);
    group.states[0].announce(group.now);
    group.run(1000 * MS);
    group.sent = 0;
    group.states.push(SyncState::new(group.now, member(20), 8000, 7));
    group.run(SUPPRESSION_PERIOD + MS);
    assert_eq!((group.sent, group.states[20].vector().get(&member(0))), (2, 1));
    group.run(10 * PERIOD);
    assert!((11..=14).contains(&group.sent), "{}", group.sent);
}

#[test]
fn a_flood_of_members_or_a_date_far_ahead_does_not_grow_the_vector() {
    let (now, today) = (Instant::now(), Timestamp::from_unix(TODAY));
    let mut state = SyncState::new(now, member(0), 1000, 1);
    let mut early = StateVector::default();
    early.raise(&Member { bootstrap_time: TODAY + 2 * 86_400, ..member(1) }, 1);
    state.handle_vector(now, today, &early);
    assert_eq!(state.poll_update(), None);

    let mut flood = StateVector::default();
    (1..500).for_each(|n| flood.raise(&member(n), u64::MAX));
    state.handle_vector(now, today, &flood);
    assert_eq!(state.announce(now), 1);
    assert!((500..=1004).contains(&state.vector().encode().len()));
}

#[test]
fn runs_of_one_name_share_an_entry() {
    let mut vector = StateVector::default();
    for (bootstrap_time, number) in [(9, 1), (5, 300)] {
        vector.raise(&Member { name: "/a".parse().unwrap(), bootstrap_time }, number);
    }
    let name = [7, 3, 8, 1, b'a'];
    let runs = [210, 7, 212, 1, 5, 214, 2, 1, 44, 210, 6, 212, 1, 9, 214, 1, 1];
    assert_eq!(vector.encode(), [&[201, 24, 202, 22][..], &name, &runs].concat());
}
