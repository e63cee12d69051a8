# Writes answers.json, for tests/estimands/test_against_r.py.
suppressMessages(for (name in c("ordinal", "emmeans", "marginaleffects", "rms", "survey", "mice", "mitml")) {
  library(name, character.only = TRUE)
})
set.seed(1)
exact <- mvtnorm::GenzBretz(maxpts = 1e6, abseps = 0, releps = 1e-4)

from_emmeans <- function(grid, ...) {
  table <- as.data.frame(summary(grid, ...))
  list(estimate = table[[attr(summary(grid), "estName")]], sd = table$SE, p = table$p.value)
}
from_effects <- function(table) list(estimate = table$estimate, sd = table$std.error, p = table$p.value)
from_anova <- function(table) list(term = rownames(table), statistic = table[, 1], df = table[, 2], p = table[, 3])
max_t <- function(pairs) {
  corr <- cov2cor(vcov(pairs))
  # Added up by which pair is the first to be beyond t, since one minus the probability within loses a small p-value.
  first <- function(j, t) {
    mvtnorm::pmvnorm(c(rep(-t, j - 1), -Inf), c(rep(t, j - 1), -t), sigma = corr[1:j, 1:j], algorithm = exact)
  }
  beyond <- function(t) 2 * sum(sapply(seq_len(nrow(corr)), first, t))
  list(
    p_adjusted = sapply(abs(summary(pairs)$z.ratio), beyond),
    critical = uniroot(function(t) beyond(t) - 0.05, c(2, 4))$root
  )
}

housing <- read.csv("housing.csv")
housing$Sat <- ordered(housing$Sat, c("Low", "Medium", "High"))
housing <- housing[rep(seq_len(nrow(housing)), housing$Freq), ]
housing[2:4] <- lapply(housing[2:4], factor)
fit <- clm(Sat ~ Infl * Type + Cont, data = housing, control = clm.control(gradTol = 1e-10))
types <- pairs(emmeans(fit, "Type", mode = "latent"), reverse = TRUE, adjust = "none")
averaged <- function(...) from_effects(avg_comparisons(fit, variables = "Cont", numderiv = "fdcenter", ...))
of_housing <- list(
  probability = from_emmeans(emmeans(fit, ~ Sat | Infl, mode = "prob")),
  exceedance = from_emmeans(emmeans(fit, ~ cut | Infl, mode = "exc.prob")),
  mean = from_emmeans(emmeans(fit, ~ Type | Cont, mode = "mean.class")),
  pairs = c(from_emmeans(types), max_t(types), list(labels = as.character(summary(types)$contrast))),
  between = from_emmeans(emmeans::contrast(emmeans(fit, ~ Infl * Type, mode = "latent"), interaction = "trt.vs.ctrl1"), adjust = "none"),
  predictions = from_effects(avg_predictions(fit, variables = "Infl", numderiv = "fdcenter")),
  differences = averaged(),
  by_type = averaged(by = "Type"),
  margin = averaged(hypothesis = 0.05),
  anova = from_anova(anova(orm(Sat ~ Infl * Type + Cont, housing, eps = 1e-10)))
)

soup <- read.csv("soup.csv", stringsAsFactors = TRUE)
soup$SURENESS <- ordered(soup$SURENESS)
fit <- clmm(SURENESS ~ PROD * SOUPTYPE + DAY + (1 | RESP), soup, nAGQ = 15, control = clmm.control(gradTol = 1e-7))
soups <- pairs(emmeans(fit, "SOUPTYPE", by = "PROD", mode = "latent"), reverse = TRUE, adjust = "none")
of_soup <- list(
  probability = from_emmeans(emmeans(fit, ~ SURENESS | PROD, mode = "prob")),
  pairs = c(from_emmeans(soups), max_t(soups[4:6])),
  interaction = as.list(as.data.frame(joint_tests(fit))[4, c("model term", "df1", "Chisq", "p.value")]),
  icc = performance::icc(fit)$ICC_adjusted,
  r2 = unname(unlist(performance::r2_nakagawa(fit)[c("R2_marginal", "R2_conditional")]))
)

schools <- read.csv("apistrat.csv", stringsAsFactors = TRUE)
schools$y <- ordered(findInterval(schools$mobility, c(10, 15, 20)))
curved <- orm(y ~ rcs(meals, 4) * stype + pol(avg.ed, 2), schools, x = TRUE, y = TRUE, eps = 1e-10)
fit <- clm(y ~ meals * stype + avg.ed, data = schools, control = clm.control(gradTol = 1e-10))
design <- svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = schools)
surveyed <- svyolr(y ~ meals + stype, design, control = list(reltol = 1e-14))
of_schools <- list(
  anova = from_anova(anova(curved)),
  robust = from_anova(anova(robcov(curved, schools$dnum))),
  slopes = from_effects(avg_slopes(fit, variables = "meals", numderiv = "fdcenter")),
  survey = regTermTest(surveyed, ~stype, df = Inf)$chisq[1]
)

# Five completed copies, in which every third `meals` is replaced by a value that follows a formula.
fits <- lapply(1:5, function(m) {
  gaps <- seq(1, 200, 3)
  schools$meals[gaps] <- 100 * ((gaps * sqrt(m + 0.5)) %% 1)
  clm(y ~ meals + stype, data = schools, control = clm.control(gradTol = 1e-10))
})
rubin <- function(estimates, errors) {
  pooled <- pool.scalar(estimates, errors^2)
  list(estimate = pooled$qbar, sd = sqrt(pooled$t), df = pooled$df)
}
differences <- lapply(fits, function(each) avg_comparisons(each, variables = "stype", newdata = each$model, numderiv = "fdcenter"))
joint <- testConstraints(
  qhat = sapply(fits, coef), uhat = simplify2array(lapply(fits, vcov)), constraints = c("meals", "stypeH", "stypeM")
)$test
imputed <- list(
  meals = rubin(sapply(fits, function(each) coef(each)[["meals"]]), sapply(fits, function(each) sqrt(vcov(each)["meals", "meals"]))),
  difference = rubin(sapply(differences, function(each) each$estimate[1]), sapply(differences, function(each) each$std.error[1])),
  joint = as.list(joint[1, 1:4])
)

answers <- list(housing = of_housing, soup = of_soup, schools = of_schools, imputed = imputed)
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = 10, null = "null"), "answers.json")
