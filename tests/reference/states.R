# Writes states.json, for tests/estimands/test_occupancy.py, which repeats the formula that the visits follow.
suppressMessages({
  library(Hmisc)
  library(VGAM)
})
days <- c(1, 2, 4, 7, 11)
visits <- NULL
for (patient in 1:300) {
  arm <- patient %% 2
  previous <- 1 + patient %% 3
  for (j in seq_along(days)) {
    gap <- diff(c(0, days))[j]
    noise <- qlogis((patient * sqrt(2) + patient * j * sqrt(3)) %% 1)
    y <- 1 + sum(1.2 * previous - 0.1 * arm * days[j] + 0.1 * gap + noise > c(1.5, 3.5, 5.5))
    visits <- rbind(visits, data.frame(arm, day = days[j], gap, previous, y))
    previous <- y
    if (y == 4) break
  }
}
occupancy <- function(family) {
  fit <- vglm(ordered(y) ~ I(previous == 2) + I(previous == 3) + gap + day * arm, family, visits, epsilon = 1e-12)
  soprobMarkovOrdm(fit, list(arm = 1, previous = 2), days, 1:4, absorb = 4, tvarname = "day", pvarname = "previous", gap = "gap")
}
parallel <- coef(vglm(ordered(y) ~ factor(previous) + gap + day * arm, cumulative(parallel = TRUE, reverse = TRUE), visits, epsilon = 1e-12))
states <- list(
  parallel = soprobMarkovOrd(1:4, days, 2, absorb = 4, intercepts = parallel[1:3], g = function(yprev, t, gap, ...) {
    eta <- c(0, parallel[4:5])[yprev] + sum(parallel[6:9] * c(gap, t, 1, t))
    matrix(eta, length(yprev), 3, dimnames = list(yprev, NULL))
  }),
  nonparallel = occupancy(cumulative(reverse = TRUE, parallel = FALSE ~ gap)),
  n = posamsize(c(0.5, 0.3, 0.2), 0.6, fraction = 1 / 3, alpha = 0.01, power = 0.9)$n
)
writeLines(jsonlite::toJSON(lapply(states, unname), auto_unbox = TRUE, digits = 10), "states.json")
