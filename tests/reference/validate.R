# Writes validate.json: rms's apparent and cross-validated indices for two data sets.
suppressMessages(library(rms))
set.seed(1)
indices <- function(formula, data) {
  fit <- lrm(formula, data, x = TRUE, y = TRUE)
  repeats <- replicate(20, validate(fit, method = "crossvalidation", B = 10)["Dxy", "test"])
  list(
    c_index = rcorr.cens(round(predict(fit), 9), as.integer(fit$y))[["C Index"]], log_score = logLik(fit)[1] / nrow(data),
    held_out = (1 + mean(repeats)) / 2, held_out_sd = sd(repeats) / 2
  )
}
answers <- list(
  soup = indices(SURENESS ~ PRODID + SOUPTYPE + DAY + COLD + GENDER, read.csv("soup.csv")),
  schools = indices(findInterval(mobility, c(10, 15, 20)) ~ meals + stype + avg.ed, read.csv("apistrat.csv"))
)
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = 10), "validate.json")
