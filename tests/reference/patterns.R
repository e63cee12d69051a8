# Writes patterns.json. VGAM's eta is the link of P(Y <= k), or its kin, so its slopes have the other sign.
suppressMessages({library(VGAM); library(splines)})
d <- read.csv("soup.csv")
d$y <- ordered(d$SURENESS)
cut <- 1:5
cases <- list(
  linear = list(cumulative(), diag(5), cbind(1, cut)),
  last = list(cumulative(link = "probitlink"), diag(5), cbind(1, cut == 5)),
  quadratic_thresholds = list(cumulative(), cbind(1, poly(cut, 2)), cbind(1, cut == 1)),
  spline_stages = list(sratio(link = "clogloglink"), cbind(1, bs(cut, df = 3)), cbind(1, poly(cut, 2))),
  adjacent = list(acat(reverse = TRUE), diag(5), cbind(1, cut))
)
fits <- lapply(cases, function(case) {
  constraints <- list("(Intercept)" = case[[2]], DAY = matrix(1, 5), PROD = case[[3]])
  fit <- vglm(y ~ DAY + PROD, case[[1]], d, constraints = constraints, epsilon = 1e-11, maxit = 200)
  free <- seq_len(ncol(case[[2]]))
  # vcov has the expected information. This is the observed one, of VGAM's own likelihood.
  loss <- function(b) {
    eta <- matrix(model.matrix(fit, "vlm") %*% b, ncol = 5, byrow = TRUE)
    -sum(log(fit@family@linkinv(eta, fit@extra)[cbind(seq_len(nrow(d)), d$SURENESS)]))
  }
  information <- optimHess(coef(fit), loss, control = list(ndeps = rep(1e-4, length(coef(fit)))))
  list(
    loglik = logLik(fit), estimate = c(case[[2]] %*% coef(fit)[free], -unname(coef(fit)[-free])),
    sd = unname(sqrt(diag(solve(information)))[-free])
  )
})
writeLines(jsonlite::toJSON(fits, auto_unbox = TRUE, digits = 10, pretty = TRUE), "patterns.json")
