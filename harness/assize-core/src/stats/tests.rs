//! Seeded simulations. `--nocapture` prints the figures that the manual gives.

use fastrand::Rng;

use super::exact::{fisher, sign_flip};
use super::*;

const ROUNDS: usize = 1000;

fn count(passed: u64, tried: u64) -> Count {
    Count { tried, passed }
}

/// A row's own chance to pass. Over all rows it is `rate`, and two trials of a row correlate by `alike`.
fn chance(rng: &mut Rng, rate: f64, alike: f64) -> f64 {
    rate + alike.sqrt() * (f64::from(rng.f64() < rate) - rate)
}

fn draw(rng: &mut Rng, chance: f64, trials: u64) -> Count {
    count((0..trials).filter(|_| rng.f64() < chance).count() as u64, trials)
}

fn share(mut holds: impl FnMut() -> bool) -> f64 {
    (0..ROUNDS).filter(|_| holds()).count() as f64 / ROUNDS as f64
}

/// Two runs of the same rows, where the later keeps the share `kept` of each row's chance.
fn pair(rng: &mut Rng, rows: usize, trials: u64, rate: f64, alike: f64, kept: f64) -> Vec<(Count, Count)> {
    let row = |_| {
        let chance = chance(rng, rate, alike);
        (draw(rng, chance, trials), draw(rng, chance * kept, trials))
    };
    (0..rows).map(row).collect()
}

fn direction(rows: Vec<(Count, Count)>) -> Direction {
    compare_all(&[rows])[0].direction
}

#[test]
fn intervals_cover_the_true_rate() {
    let (mut rng, mut all) = (Rng::with_seed(20), Vec::new());
    for (rows, trials) in [(20, 1), (100, 1), (10, 5), (30, 5), (100, 5)] {
        for (rate, alike) in [(0.5, 0.0), (0.7, 0.3), (0.9, 0.3), (0.8, 1.0)] {
            let covered = share(|| {
                let row = |_| {
                    let chance = chance(&mut rng, rate, alike);
                    draw(&mut rng, chance, trials)
                };
                let interval = (0..rows).map(row).collect::<Rates>().rate();
                (interval.low..=interval.high).contains(&rate)
            });
            println!("{rows} rows of {trials} at {rate}, alike by {alike}: {covered}");
            assert!((0.92..0.995).contains(&covered));
            all.push(covered);
        }
    }
    let mean = all.iter().sum::<f64>() / all.len() as f64;
    println!("mean coverage: {mean}");
    assert!((0.94..0.965).contains(&mean));
}

#[test]
fn trials_that_always_agree_count_as_one_row() {
    let rate = |trials| (0..20).map(|row| count(if row < 16 { trials } else { 0 }, trials)).collect::<Rates>().rate();
    assert_eq!(rate(10), rate(1));
    assert_eq!(Rates::from_iter([count(8, 10)]).rate().percentages(), "80% (49% to 94%)");
}

#[test]
fn pass_hat_k_is_the_chance_that_k_trials_all_pass() {
    let rates = Rates::from_iter([count(4, 4), count(2, 4), count(0, 4)]);
    assert_eq!(rates.pass_hat_k(), [1.5 / 3.0, (1.0 + 1.0 / 6.0) / 3.0, 1.0 / 3.0, 1.0 / 3.0]);
}

#[test]
fn an_unchanged_product_is_seldom_flagged() {
    let mut rng = Rng::with_seed(21);
    for (rates, rows, trials) in [(1, 100, 1), (1, 30, 5), (1, 3, 10), (1, 1, 50), (6, 30, 1), (40, 1, 10)] {
        for (rate, alike) in [(0.9, 0.0), (0.6, 0.3)] {
            let flagged = share(|| {
                let run: Vec<_> = (0..rates).map(|_| pair(&mut rng, rows, trials, rate, alike, 1.0)).collect();
                compare_all(&run).iter().any(|found| found.direction == Direction::Fell)
            });
            println!("{rates} rates on {rows} rows of {trials} at {rate}: {flagged}");
            assert!(flagged <= 0.05);
        }
    }
}

#[test]
fn a_fall_from_90_to_70_percent_on_100_rows_is_flagged_and_measured() {
    let mut rng = Rng::with_seed(22);
    for (trials, alike) in [(1, 0.0), (1, 0.5), (5, 0.3)] {
        let found =
            Vec::from_iter((0..ROUNDS).map(|_| compare_all(&[pair(&mut rng, 100, trials, 0.9, alike, 7.0 / 9.0)])));
        let share =
            |holds: fn(&Comparison) -> bool| found.iter().filter(|it| holds(&it[0])).count() as f64 / ROUNDS as f64;
        let flagged = share(|it| it.direction == Direction::Fell);
        let covered = share(|it| (it.difference.low..=it.difference.high).contains(&-0.2));
        println!("{trials} trials, alike by {alike}: flagged {flagged}, covered {covered}");
        assert!(flagged >= 0.8 && covered >= 0.93);
    }
}

#[test]
fn few_rows_tell_only_what_all_of_them_show() {
    let rows = |fell, all, trials| {
        Vec::from_iter((0..all).map(|row| (count(trials, trials), count(if row < fell { 0 } else { trials }, trials))))
    };
    assert_eq!(direction(rows(8, 20, 1)), Direction::Fell);
    assert_eq!(direction(rows(4, 10, 1)), Direction::TooFewRows);
    assert_eq!(direction(rows(2, 5, 20)), Direction::TooFewRows);
    assert_eq!(direction(rows(3, 3, 5)), Direction::Fell);
    assert_eq!(direction(rows(2, 200, 1)), Direction::WithinNoise);
    assert_eq!(direction(rows(0, 3, 1)), Direction::Same);
    assert_eq!(direction(rows(400, 5000, 1).into_iter().map(|(a, b)| (b, a)).collect()), Direction::Rose);
    // The cases that always pass don't hide the one that broke.
    let run: Vec<_> = (0..500).map(|case| rows(usize::from(case == 0), 1, 5)).collect();
    assert_eq!(compare_all(&run)[0].direction, Direction::Fell);
}

/// The expected values are SciPy's `fisher_exact`, `binomtest` and `norm.cdf`.
#[test]
fn the_tests_match_a_reference() {
    let near = |found: f64, wanted: f64| assert!((found / wanted - 1.0).abs() < 1e-3, "{found}, not {wanted}");
    near(fisher(count(5, 5), count(0, 5)).p, 1.0 / 252.0);
    near(fisher(count(18, 20), count(17, 30)).p, 1.1470e-02);
    near(fisher(count(99_000, 100_000), count(98_900, 100_000)).p, 1.4924e-02);
    let signs = |down, up| [vec![-1.0; down], vec![0.0; 9], vec![1.0; up]].concat();
    near(sign_flip(&signs(27, 7)).p, 4.1070e-04);
    near(sign_flip(&signs(220, 180)).p, 0.022_750);
}
