# Writes orm.json. The data follow a formula, which tests/api/test_continuous.py repeats.
suppressMessages(library(rms))
i <- 1:2400
u <- function(root) (i * sqrt(root)) %% 1
d <- data.frame(x = qnorm(u(2)), g = factor(c("a", "b", "c")[1 + floor(3 * u(3))]))
d$y <- round(exp((1.5 * d$x + (d$g == "b") + qlogis(u(5))) / 4), 4)

fits <- lapply(c(logit = "logistic", probit = "probit"), function(family) {
  fit <- orm(y ~ x + g, d, family = family, eps = 1e-10)
  cuts <- num.intercepts(fit)
  kept <- c(1, 2, 1000, cuts, cuts + 1:3)
  list(
    levels = cuts + 1, loglik = -fit$deviance[[length(fit$deviance)]] / 2, positions = kept - 1,
    estimate = unname(coef(fit)[kept] * ifelse(kept > cuts, 1, -1)),
    sd = unname(sqrt(diag(as.matrix(vcov(fit, intercepts = "all"))))[kept])
  )
})
writeLines(jsonlite::toJSON(fits, auto_unbox = TRUE, digits = 10, pretty = TRUE), "orm.json")
