# Writes ranges.json and veteran.csv. Ocens(t, Inf) means more than t.
suppressMessages({library(rms); library(survival)})
d <- veteran[c("time", "status", "trt", "karno")]
write.csv(d, "veteran.csv", row.names = FALSE, quote = FALSE)
d$end <- ifelse(d$status == 1, d$time, Inf)

# orm's link is for P(Y >= y), so its loglog is the cloglog of P(Y <= y).
fits <- lapply(c(logit = "logistic", probit = "probit", cloglog = "loglog"), function(family) {
  fit <- orm(Ocens(time, end) ~ trt + karno, d, family = family, eps = 1e-10)
  cuts <- num.intercepts(fit)
  list(
    loglik = -fit$deviance[[length(fit$deviance)]] / 2,
    estimate = unname(coef(fit) * ifelse(seq_along(coef(fit)) > cuts, 1, -1)),
    sd = unname(sqrt(diag(as.matrix(vcov(fit, intercepts = "all")))))
  )
})
curve <- summary(survfit(Surv(time, status) ~ 1, d))
curve <- list(time = curve$time, survival = curve$surv, sd = curve$std.err, at_risk = curve$n.risk)
writeLines(jsonlite::toJSON(list(orm = fits, kaplan_meier = curve), auto_unbox = TRUE, digits = 10), "ranges.json")
